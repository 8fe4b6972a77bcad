#include "backends/pjrt/client.h"

#include <dlfcn.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include <map>

#include "support/error.h"

namespace lazuli::pjrt {
namespace {

/// By PJRT's changelog, the calls that we make have since gained only optional arguments.
constexpr int kOldestMinorVersion = 71;

const PJRT_Api* loadApi(const std::filesystem::path& library) {
  void* loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loaded) fail("cannot load the plug-in: {}", dlerror());
  auto getApi = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(loaded, "GetPjrtApi"));
  require(getApi, "{} is no PJRT plug-in", library.string());
  const PJRT_Api* api = getApi();
  const PJRT_Api_Version& version = api->pjrt_api_version;
  require(
      version.major_version == PJRT_API_MAJOR && version.minor_version >= kOldestMinorVersion,
      "the plug-in has version {}.{} of PJRT, and Lazuli needs {}.{} or a later one of that series",
      version.major_version, version.minor_version, PJRT_API_MAJOR, kOldestMinorVersion);
  return api;
}

}  // namespace

Client::Client(const std::filesystem::path& library) : api_(loadApi(library)), process_(getpid()) {
  LAZULI_PJRT(*this, Plugin_Initialize);
  handle_ = createClient();
  auto found = LAZULI_PJRT(*this, Client_AddressableDevices, .client = handle_);
  devices_.assign(found.addressable_devices,
                  found.addressable_devices + found.num_addressable_devices);
  require(!devices_.empty(), "the plug-in finds no device");
  auto name = LAZULI_PJRT(*this, Client_PlatformName, .client = handle_);
  platform_.assign(name.platform_name, name.platform_name_size);
  identity_ = identify(library);
}

/// A GPU's plug-in would take most of its memory at once. The others refuse the option against
/// that.
PJRT_Client* Client::createClient() const {
  constexpr std::string_view kOption = "preallocate";
  const PJRT_NamedValue option{.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                               .name = kOption.data(),
                               .name_size = kOption.size(),
                               .type = PJRT_NamedValue_kBool,
                               .bool_value = false,
                               .value_size = 1};
  try {
    return LAZULI_PJRT(*this, Client_Create, .create_options = &option, .num_options = 1).client;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(kOption) == std::string_view::npos) throw;
  }
  return LAZULI_PJRT(*this, Client_Create).client;
}

Hash Client::identify(const std::filesystem::path& library) const {
  Hash hash;
  hash.add(library.native())
      .add(std::filesystem::file_size(library))
      .add(std::filesystem::last_write_time(library).time_since_epoch().count());
  auto version = LAZULI_PJRT(*this, Client_PlatformVersion, .client = handle_);
  hash.add({version.platform_version, version.platform_version_size});
  for (PJRT_Device* device : devices_) {
    auto* description =
        LAZULI_PJRT(*this, Device_GetDescription, .device = device).device_description;
    auto kind = LAZULI_PJRT(*this, DeviceDescription_Kind, .device_description = description);
    hash.add({kind.device_kind, kind.device_kind_size});
  }
  // The CPU's plug-in compiles for this very processor.
  std::map<std::string, bool> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.emplace(feature.first(), feature.second);
  for (const auto& [name, isPresent] : features) hash.add(name).add(isPresent);
  const char* flags = std::getenv("XLA_FLAGS");
  return hash.add(std::string_view(flags ? flags : ""));
}

bool Client::isInOwnProcess() const { return getpid() == process_; }

void Client::requireOwnProcess() const {
  require(isInOwnProcess(),
          "a PJRT backend cannot be used after a fork; start the process with the method 'spawn'");
}

void Client::check(PJRT_Error* error) const {
  if (!error) return;
  PJRT_Error_Message_Args text{.struct_size = PJRT_Error_Message_Args_STRUCT_SIZE, .error = error};
  api_->PJRT_Error_Message(&text);
  PJRT_Error_GetCode_Args kind{.struct_size = PJRT_Error_GetCode_Args_STRUCT_SIZE, .error = error};
  destroy(api_->PJRT_Error_GetCode(&kind));
  std::string message(text.message, text.message_size);
  destroy(error);
  // The CPU's plug-in has only the words.
  if (kind.code == PJRT_Error_Code_RESOURCE_EXHAUSTED ||
      message.find("Out of memory") != message.npos)
    fail("out of memory on the device: {}", message);
  fail("the plug-in failed: {}", message);
}

void Client::await(PJRT_Event* event) const {
  std::shared_ptr<PJRT_Event> owned = own(event);
  if (event) LAZULI_PJRT(*this, Event_Await, .event = event);
}

void Client::destroy(PJRT_Error* error) const noexcept {
  PJRT_Error_Destroy_Args arguments{PJRT_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  if (error) api_->PJRT_Error_Destroy(&arguments);
}

void Client::release(PJRT_Buffer* buffer) const noexcept {
  PJRT_Buffer_DecreaseExternalReferenceCount_Args arguments{
      PJRT_Buffer_DecreaseExternalReferenceCount_Args_STRUCT_SIZE, nullptr, buffer};
  if (isInOwnProcess()) destroy(api_->PJRT_Buffer_DecreaseExternalReferenceCount(&arguments));
}

#define LAZULI_PJRT_DESTROY(TYPE)                                                                  \
  void Client::destroy(PJRT_##TYPE* object) const noexcept {                                       \
    PJRT_##TYPE##_Destroy_Args arguments{PJRT_##TYPE##_Destroy_Args_STRUCT_SIZE, nullptr, object}; \
    if (object && isInOwnProcess()) destroy(api_->PJRT_##TYPE##_Destroy(&arguments));              \
  }
LAZULI_PJRT_DESTROY(Event)
LAZULI_PJRT_DESTROY(Buffer)
LAZULI_PJRT_DESTROY(Executable)
LAZULI_PJRT_DESTROY(LoadedExecutable)
#undef LAZULI_PJRT_DESTROY

}  // namespace lazuli::pjrt
