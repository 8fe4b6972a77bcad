// A PJRT plug-in that has been loaded, with its devices.
#pragma once

#include <pjrt_c_api.h>
#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/hash.h"

/// Calls the plug-in's `PJRT_NAME` with these fields, and gives them back with its outputs.
#define LAZULI_PJRT(client, NAME, ...)  \
  (client).call(&PJRT_Api::PJRT_##NAME, \
                PJRT_##NAME##_Args{.struct_size = PJRT_##NAME##_Args_STRUCT_SIZE, __VA_ARGS__})

namespace lazuli::pjrt {

/// None is ever destroyed, since its buffers may live on.
class Client {
 public:
  /// Throws `Error` if the library does not load, or finds no device.
  explicit Client(const std::filesystem::path& library);

  /// Throws the plug-in's error.
  template <typename Arguments>
  Arguments call(PJRT_Error* (*PJRT_Api::*function)(Arguments*), Arguments arguments) const {
    requireOwnProcess();
    check((api_->*function)(&arguments));
    return arguments;
  }
  void check(PJRT_Error* error) const;

  /// Waits for it, destroys it and throws its error.
  void await(PJRT_Event* event) const;

  // Nothing can be done about a failure of these.
  void destroy(PJRT_Event* event) const noexcept;
  void destroy(PJRT_Buffer* buffer) const noexcept;
  void destroy(PJRT_Executable* executable) const noexcept;
  void destroy(PJRT_LoadedExecutable* executable) const noexcept;
  void destroy(PJRT_Error* error) const noexcept;
  /// Gives up an external reference.
  void release(PJRT_Buffer* buffer) const noexcept;

  template <typename Object>
  std::shared_ptr<Object> own(Object* object) const {
    return {object, [this](Object* owned) { destroy(owned); }};
  }

  PJRT_Client* handle() const { return handle_; }
  std::span<PJRT_Device* const> devices() const { return devices_; }
  /// Such as "cpu" or "cuda".
  const std::string& platform() const { return platform_; }
  /// Of all that an executable depends on, beside its program and options.
  const Hash& identity() const { return identity_; }
  /// A child of a fork lacks the plug-in's threads, and would wait for them for ever.
  bool isInOwnProcess() const;

 private:
  void requireOwnProcess() const;
  PJRT_Client* createClient() const;
  Hash identify(const std::filesystem::path& library) const;

  const PJRT_Api* api_;
  pid_t process_;
  PJRT_Client* handle_;
  std::vector<PJRT_Device*> devices_;
  std::string platform_;
  Hash identity_;
};

}  // namespace lazuli::pjrt
