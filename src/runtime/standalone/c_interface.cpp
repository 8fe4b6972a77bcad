#include <lazuli/runtime.h>

#include <mutex>
#include <system_error>

#include "runtime/file/session.h"
#include "runtime/standalone/described_model.h"
#include "runtime/standalone/thread_team.h"
#include "support/limits.h"

using namespace lazuli;
using namespace lazuli::runtime;
using file::InputError;

struct lazuli_model {
  std::string path;
  std::shared_ptr<const file::Model> model;
  DescribedModel described{*model};
};

struct lazuli_session {
  file::Session session;
  ThreadTeam team;
  std::atomic<bool> isBusy;
};

namespace {

constexpr int kMostThreads = 1024;

struct OwnedError : lazuli_error {
  OwnedError(lazuli_error_kind kind, int code, std::string given)
      : lazuli_error{kind, code}, text(std::move(given)) {
    message = text.c_str();
  }
  std::string text;
};

constinit lazuli_error outOfMemory{LAZULI_ERROR_RUN, 0, "out of memory"};

struct OwnedResults : lazuli_results {
  explicit OwnedResults(std::vector<file::Tensor> given) : owners(std::move(given)) {
    for (const auto& [dtype, shape, data] : owners)
      views.push_back({lazuli_dtype(dtype), shape.size(), shape.data(), data.get()});
    count = views.size(), tensors = views.data();
  }
  std::vector<file::Tensor> owners;
  std::vector<lazuli_tensor> views;
};

lazuli_error* currentError(const char* path) {
  auto make = [&](lazuli_error_kind kind, const char* cause, int code = 0) {
    return new OwnedError(kind, code,
                          path ? std::format("cannot load {}: {}", path, cause) : cause);
  };
  try {
    throw;
  } catch (const file::FileError& error) {
    return make(LAZULI_ERROR_FILE, error.what());
  } catch (const InputError& error) {
    return make(LAZULI_ERROR_INPUT, error.what());
  } catch (const CheckError& error) {
    return make(error.aboutIndex ? LAZULI_ERROR_INDEX : LAZULI_ERROR_RUN, error.what());
  } catch (const std::system_error& error) {
    return make(LAZULI_ERROR_SYSTEM, error.what(), error.code().value());
  } catch (const std::bad_alloc&) {
    return &outOfMemory;
  } catch (const std::exception& error) {
    return make(LAZULI_ERROR_RUN, error.what());
  }
}

/// Turns what `body` throws into a value, which names the file at `path` if there is one.
lazuli_error* attempt(const auto& body, const char* path = nullptr) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (...) {
      return currentError(path);
    }
  } catch (...) {
    return &outOfMemory;
  }
}

template <typename T>
T& given(T* pointer, std::string_view name) {
  if (!pointer) throw InputError(std::format("{} is NULL", name));
  return *pointer;
}

lazuli_error* withSession(lazuli_session* session, const auto& body) noexcept {
  return attempt([&] {
    if (given(session, "the session").isBusy.exchange(true))
      throw InputError("the session is in use by another thread; give each thread its own");
    auto release = [](lazuli_session* held) { held->isBusy = false; };
    std::unique_ptr<lazuli_session, decltype(release)> hold(session);
    ThreadTeam::Scope scope(session->team);
    body(session->session);
  });
}

file::TensorView viewOf(const lazuli_tensor& tensor, size_t number) {
  std::optional<DType> dtype = dtypeFromCode(tensor.dtype);
  if (!dtype)
    throw InputError(std::format("tensor {} has the unknown dtype {}", number, tensor.dtype));
  if (tensor.rank > kHighestRank || (tensor.rank && !tensor.shape))
    throw InputError(std::format("tensor {} has no shape of rank {}", number, tensor.rank));
  return {*dtype, {tensor.shape, tensor.rank}, static_cast<std::byte*>(tensor.data)};
}

}  // namespace

void lazuli_error_free(lazuli_error* error) {
  if (error != &outOfMemory) delete static_cast<OwnedError*>(error);
}

const char* lazuli_dtype_name(lazuli_dtype dtype) {
  static const auto names = [] {
    std::array<std::string, LAZULI_BFLOAT16 + 1> all;
    for (size_t code = 0; code < all.size(); ++code)
      if (auto known = dtypeFromCode(int64_t(code))) all[code] = toString(*known);
    return all;
  }();
  return dtypeFromCode(dtype) ? names[dtype].c_str() : nullptr;
}

size_t lazuli_dtype_size(lazuli_dtype dtype) {
  std::optional<DType> known = dtypeFromCode(dtype);
  return known ? byteWidth(*known) : 0;
}

lazuli_error* lazuli_model_load(const char* path, lazuli_model** model) {
  return attempt(
      [&] {
        given(model, "the place for the model") = nullptr;
        auto loaded = std::make_shared<const file::Model>(mapFile(&given(path, "the path")));
        *model = new lazuli_model{path, loaded};
      },
      path);
}

lazuli_error* lazuli_model_verify(const lazuli_model* model) {
  return attempt([&] { given(model, "the model").model->verify(); },
                 model ? model->path.c_str() : nullptr);
}

const lazuli_description* lazuli_model_describe(const lazuli_model* model) {
  return model ? &model->described.whole() : nullptr;
}

void lazuli_model_free(lazuli_model* model) { delete model; }

lazuli_error* lazuli_session_create(const lazuli_model* model, int threads,
                                    lazuli_session** session) {
  return attempt([&] {
    given(session, "the place for the session") = nullptr;
    if (threads < 0 || threads > kMostThreads)
      throw InputError(std::format("threads must be from 0 to {}, not {}", kMostThreads, threads));
    *session = new lazuli_session{
        {given(model, "the model").model, threads ? threads : usableProcessors()}};
  });
}

void lazuli_session_free(lazuli_session* session) { delete session; }

lazuli_error* lazuli_session_run(lazuli_session* session, const char* function,
                                 const lazuli_tensor* inputs, size_t input_count,
                                 lazuli_results** results) {
  if (results) *results = nullptr;
  return withSession(session, [&](file::Session& held) {
    given(results, "the place for the results");
    std::vector<file::TensorView> views;
    for (size_t i = 0; i < input_count; ++i)
      views.push_back(viewOf((&given(inputs, "the array of inputs"))[i], i));
    *results = new OwnedResults(
        held.run(function ? std::optional<std::string_view>(function) : std::nullopt, views));
  });
}

void lazuli_results_free(lazuli_results* results) { delete static_cast<OwnedResults*>(results); }

lazuli_error* lazuli_session_get_state(lazuli_session* session, const char* name,
                                       lazuli_results** results) {
  if (results) *results = nullptr;
  return withSession(session, [&](file::Session& held) {
    given(results, "the place for the results");
    *results = new OwnedResults({held.copyOfState(&given(name, "the name"))});
  });
}

lazuli_error* lazuli_session_set_state(lazuli_session* session, const char* name,
                                       const lazuli_tensor* value) {
  return withSession(session, [&](file::Session& held) {
    held.setState(&given(name, "the name"), viewOf(given(value, "the value"), 0));
  });
}

lazuli_error* lazuli_session_reset(lazuli_session* session) {
  return withSession(session, [](file::Session& held) { held.reset(); });
}

lazuli_error* lazuli_session_seed(lazuli_session* session, uint64_t seed) {
  return withSession(session, [&](file::Session& held) { held.seed(seed); });
}
