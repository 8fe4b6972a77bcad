#include "files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "formats.h"

namespace lazuli::run {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void failWithErrno(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string());
}

/// Also for a link to a file that is not there yet.
fs::path targetOf(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; fs::is_symlink(path); ++links) {
    if (links == kMostLinks) fail("{} is a link that leads in a circle", path.string());
    path = path.parent_path() / fs::read_symlink(path);
  }
  return fs::absolute(path);
}

void writeAll(const fs::path& path, int flags, std::string_view content, const fs::path& shown) {
  const int file = open(path.c_str(), O_WRONLY | flags, 0666);
  if (file < 0) failWithErrno(shown);
  for (ssize_t done = 0; !content.empty(); content.remove_prefix(done))
    if ((done = write(file, content.data(), content.size())) < 0) failWithErrno(shown);
  if (((flags & O_CREAT) && fsync(file)) || close(file)) failWithErrno(shown);
}

}  // namespace

std::vector<Tensor> readTensors(const fs::path& path) {
  if (fs::is_directory(path)) fail("{} is a folder", path.string());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) failWithErrno(path);
  std::ostringstream content;
  content << stream.rdbuf();
  try {
    return isNpy(content.view()) ? std::vector{decodeNpy(content.view())}
                                 : decodeSafetensors(content.view());
  } catch (const std::exception& error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
}

Format checkOutput(const fs::path& output, std::span<const std::string> sources) {
  std::string suffix = output.extension();
  std::ranges::transform(suffix, suffix.begin(), [](unsigned char c) { return std::tolower(c); });
  if (suffix != ".npy" && suffix != ".safetensors")
    fail("{}: the output must be a .npy or a .safetensors file", output.string());
  const fs::path target = targetOf(output);
  if (fs::is_directory(target)) fail("{} is a folder", output.string());
  if (access(target.parent_path().c_str(), W_OK | X_OK)) failWithErrno(target.parent_path());
  if (fs::is_regular_file(target)) {
    for (const std::string& source : sources)
      if (fs::is_regular_file(source) && fs::equivalent(source, target))
        fail("writing {} would replace the source {}", output.string(), source);
    // To root, `access` allows everything.
    if (access(target.c_str(), W_OK) || !(unsigned(fs::status(target).permissions()) & 0222))
      fail("{} is read-only", output.string());
  }
  return suffix == ".npy" ? Format::Npy : Format::Safetensors;
}

void replaceFile(const fs::path& path, std::string_view content) {
  if (fs::is_other(path)) return writeAll(path, 0, content, path);
  const fs::path target = targetOf(path),
                 draft = target.parent_path() /
                         std::format(".lazuli-draft-{:08x}{:x}", std::random_device()(), getpid());
  try {
    writeAll(draft, O_CREAT | O_EXCL, content, path);
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    fs::rename(draft, target);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace lazuli::run
