#include "backends/pjrt/pjrt_backend.h"

#include <array>

#include "backends/exporting_backend.h"
#include "backends/pjrt/compiler.h"
#include "backends/pjrt/device_buffer.h"
#include "backends/pjrt/entry_function.h"
#include "backends/pjrt/run_queue.h"
#include "observe/counters.h"
#include "observe/dump.h"
#include "support/dtype.h"
#include "support/shape.h"

namespace lazuli::pjrt {
namespace {

/// The host runs no further ahead than this, since each run that waits holds memory.
constexpr size_t kMostRunsAhead = 2;

/// What a backend's executables share.
struct Plugin {
  Plugin(const std::filesystem::path& library, bool (*mayRoundFloat32)())
      : client(library), mayRoundFloat32(mayRoundFloat32) {
    for (size_t i = 0; i < client.devices().size(); ++i) queues.emplace_back(client);
  }

  const Client client;
  bool (*const mayRoundFloat32)();
  Compiler compiler{client};
  std::deque<RunQueue> queues;
};

std::string withLowerPrecision(std::string text) {
  constexpr std::string_view kFull = "precision HIGHEST", kLower = "precision DEFAULT";
  for (size_t at = 0; (at = text.find(kFull, at)) != text.npos;)
    text.replace(at, kFull.size(), kLower);
  return text;
}

/// Whether the device can now allocate what a run needs. False too if the plug-in cannot tell.
bool hasRoomFor(const Client& client, int device, PJRT_LoadedExecutable* loaded) try {
  auto executable = client.own(
      LAZULI_PJRT(client, LoadedExecutable_GetExecutable, .loaded_executable = loaded).executable);
  auto needs =
      LAZULI_PJRT(client, Executable_GetCompiledMemoryStats, .executable = executable.get());
  std::vector<Array> trials;
  for (int64_t bytes :
       {needs.temp_size_in_bytes, needs.output_size_in_bytes - needs.alias_size_in_bytes}) {
    if (bytes <= 0) continue;
    trials.push_back(client.own(
        LAZULI_PJRT(client, Client_CreateUninitializedBuffer, .client = client.handle(),
                    .shape_dims = &bytes, .shape_num_dims = 1,
                    .shape_element_type = PJRT_Buffer_Type_U8, .device = client.devices()[device])
            .buffer));
    client.await(LAZULI_PJRT(client, Buffer_ReadyEvent, .buffer = trials.back().get()).event);
  }
  return true;
} catch (const Error&) {
  count("CautiousRuns");
  return false;
}

class PjrtExecutable : public Executable {
 public:
  PjrtExecutable(Plugin& plugin, EntryFunction entry) : plugin_(plugin), entry_(std::move(entry)) {
    loaded();
  }

  std::vector<BufferPtr> run(int device, std::span<const Argument> arguments,
                             std::span<const int64_t> /*symbols*/) override {
    if (entry_.results.empty()) return {};
    const Client& client = plugin_.client;
    std::vector<Array> arrays;
    for (const EntryFunction::Input& input : entry_.tensors)
      arrays.push_back(static_cast<DeviceBuffer&>(*std::get<BufferPtr>(arguments[input.argument]))
                           .as(input.type));
    addNumbers<double>(device, arguments, entry_.reals, DType::Float64, arrays);
    addNumbers<int64_t>(device, arguments, entry_.integers, DType::Int64, arrays);

    std::vector<PJRT_Buffer*> inputs, outputs(entry_.results.size());
    for (const Array& array : arrays) inputs.push_back(array.get());
    PJRT_Buffer **inputList = inputs.data(), **outputList = outputs.data();
    PJRT_Event* completion = nullptr;
    PJRT_LoadedExecutable* executable = loaded();
    // A run that fails later would take what it was donated with it.
    bool isCautious = !fits_ && !hasRoomFor(client, device, executable);
    std::vector<int64_t> spared = isCautious ? range(0, std::ssize(inputs)) : Ints();
    PJRT_ExecuteOptions options{.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE,
                                .non_donatable_input_indices = spared.data(),
                                .num_non_donatable_input_indices = spared.size()};
    RunQueue& queue = plugin_.queues[device];
    queue.shortenTo(kMostRunsAhead - 1);
    int64_t begin = timeline::now();
    LAZULI_PJRT(client, LoadedExecutable_Execute, .executable = executable, .options = &options,
                .argument_lists = &inputList, .num_devices = 1, .num_args = inputs.size(),
                .output_lists = &outputList, .device_complete_events = &completion,
                .execute_device = client.devices()[device]);
    std::vector<BufferPtr> results;
    for (size_t i = 0; i < outputs.size(); ++i)
      results.push_back(std::make_shared<DeviceBuffer>(client, device, client.own(outputs[i]),
                                                       entry_.results[i]));
    queue.add(completion, begin);
    if (isCautious) queue.shortenTo(0);
    fits_ = true;
    return results;
  }

 private:
  PJRT_LoadedExecutable* loaded() {
    if (entry_.results.empty()) return nullptr;
    bool rounds = plugin_.mayRoundFloat32();
    Loaded& known = byPrecision_[rounds];
    if (!known)
      known = plugin_.compiler.compile(rounds ? withLowerPrecision(entry_.text) : entry_.text);
    return known.get();
  }

  template <typename Number>
  void addNumbers(int device, std::span<const Argument> arguments,
                  const std::vector<size_t>& places, DType dtype,
                  std::vector<Array>& arrays) const {
    std::vector<Number> numbers;
    for (size_t place : places) {
      const auto* real = std::get_if<double>(&arguments[place]);
      numbers.push_back(real ? Number(*real) : Number(std::get<int64_t>(arguments[place])));
    }
    if (!numbers.empty())
      arrays.push_back(
          uploadArray(plugin_.client, device, numbers.data(), {int(dtype), {std::ssize(numbers)}}));
  }

  Plugin& plugin_;
  const EntryFunction entry_;
  std::array<Loaded, 2> byPrecision_;
  bool fits_ = false;
};

class PjrtBackend : public Backend {
 public:
  explicit PjrtBackend(Plugin& plugin) : plugin_(plugin) {}

  std::string_view target() const override { return "stablehlo"; }
  int deviceCount() const override { return int(plugin_.queues.size()); }
  // XLA has no convolution of int8 into int32 on a GPU.
  bool takesIntegerContractions() const override { return false; }
  bool survivesFork() const override { return false; }
  std::string_view sharedDeviceType() const override {
    const std::string& platform = plugin_.client.platform();
    return platform == "cpu" || platform == "cuda" ? std::string_view(platform) : "";
  }

  BufferPtr upload(int device, std::span<const std::byte> source) override {
    auto copy = std::make_shared<std::vector<std::byte>>(source.begin(), source.end());
    return borrow(device, *copy, copy);
  }
  BufferPtr uploadTensor(int device, std::span<const std::byte> source,
                         const BufferType& type) override {
    if (!dtypeFromCode(type.dtype)) return upload(device, source);
    return std::make_shared<DeviceBuffer>(
        plugin_.client, device, uploadArray(plugin_.client, device, source.data(), type), type);
  }
  BufferPtr borrow(int device, std::span<std::byte> memory,
                   const std::shared_ptr<const void>& owner) override {
    return std::make_shared<DeviceBuffer>(plugin_.client, device,
                                          DeviceBuffer::Untyped{memory, owner});
  }
  BufferPtr share(int device, std::span<std::byte> memory) override {
    return std::make_shared<DeviceBuffer>(
        plugin_.client, device, DeviceBuffer::Untyped{memory, nullptr, /*isOnDevice=*/true});
  }

  void synchronize() override {
    for (RunQueue& queue : plugin_.queues) queue.shortenTo(0);
  }

  std::unique_ptr<Executable> compile(Program& program,
                                      std::span<const ArgumentRole> roles) override {
    EntryFunction entry(static_cast<ExportedProgram&>(program).module, roles);
    if (isDumped("stablehlo")) dump("stablehlo", entry.text);
    return std::make_unique<PjrtExecutable>(plugin_, std::move(entry));
  }

 private:
  Plugin& plugin_;
};

}  // namespace

std::unique_ptr<Backend> createBackend(const std::filesystem::path& library,
                                       bool (*mayRoundFloat32)()) {
  return std::make_unique<PjrtBackend>(*new Plugin(library, mayRoundFloat32));
}

}  // namespace lazuli::pjrt
