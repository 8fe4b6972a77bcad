#include "runtime/file/encoding.h"

#define FLATBUFFERS_LOCALE_INDEPENDENT 0  // the one part that is not in its headers
#include <flatbuffers/flexbuffers.h>

#include <unordered_map>
#include <utility>

#include "runtime/file/fields.h"

namespace lazuli::runtime::file {
namespace {

template <typename T>
concept Struct = requires(T& value) { fieldsOf(value); };
template <typename T>
concept Integer = std::is_integral_v<T> || std::is_enum_v<T>;

class Encoder {
 public:
  void write(Integer auto number) { builder.Int(int64_t(number)); }
  void write(double number) { builder.Double(number); }
  void write(const std::string& text) { builder.String(text); }
  void write(const std::vector<std::byte>& bytes) { builder.Blob(bytes.data(), bytes.size()); }
  void write(Size size) { size.isConstant() ? write(size.example()) : write(toString(size)); }
  template <typename T>
  void write(const std::optional<T>& value) {
    value ? write(*value) : builder.Null();
  }
  template <typename T>
  void write(const std::vector<T>& values) {
    builder.Vector([&] {
      for (const T& value : values) write(value);
    });
  }
  template <typename... Ts>
  void write(const std::variant<Ts...>& choice) {
    builder.Vector([&] {
      write(choice.index());
      std::visit([&](const auto& value) { write(value); }, choice);
    });
  }
  template <Struct T>
  void write(const T& value) {
    builder.Vector([&] {
      std::apply([&](const auto&... fields) { (write(fields), ...); },
                 fieldsOf(const_cast<T&>(value)));
    });
  }

  flexbuffers::Builder builder{1 << 16, flexbuffers::BUILDER_FLAG_SHARE_KEYS_AND_STRINGS};
};

class Decoder {
 public:
  using Reference = flexbuffers::Reference;

  explicit Decoder(size_t bytes) : budget_(int64_t(bytes) * kMostSharing) {}

  template <Integer T>
  void read(Reference from, T& number) {
    expect(from.IsInt(), "an integer");
    number = T(from.AsInt64());
    expect(int64_t(number) == from.AsInt64(), "a smaller number");
    if constexpr (std::is_enum_v<T>) expect(isKnown(number), "a known kind");
  }
  void read(Reference from, double& number) {
    expect(from.IsFloat(), "a real number");
    number = from.AsDouble();
  }
  void read(Reference from, std::string& text) {
    expect(from.IsString(), "text");
    spend(from.AsString().size());
    text = from.AsString().str();
  }
  void read(Reference from, std::vector<std::byte>& bytes) {
    expect(from.IsBlob(), "bytes");
    const auto* first = reinterpret_cast<const std::byte*>(from.AsBlob().data());
    spend(from.AsBlob().size());
    bytes.assign(first, first + from.AsBlob().size());
  }
  void read(Reference from, Size& size) {
    if (from.IsInt()) return void(size = from.AsInt64());
    expect(from.IsString(), "a size");
    auto [known, isNew] = sizes_.try_emplace(from.AsString().c_str());
    if (isNew) {
      std::string text;
      read(from, text);
      known->second = Size::parse(text);
    }
    expect(known->second.has_value(), "a size");
    size = *known->second;
  }
  template <typename T>
  void read(Reference from, std::optional<T>& value) {
    if (!from.IsNull()) read(from, value.emplace());
  }
  template <typename T>
  void read(Reference from, std::vector<T>& values) {
    const flexbuffers::Vector list = listAt(from);
    // Bytes that claim a long list of large structs get no memory for it.
    values.reserve(sizeof(T) <= sizeof(Size) ? list.size() : 0);
    for (size_t i = 0; i < list.size(); ++i) read(list[i], values.emplace_back());
  }
  template <typename... Ts>
  void read(Reference from, std::variant<Ts...>& choice) {
    const flexbuffers::Vector pair = listAt(from);
    int index = 0;
    read(pair[0], index);
    expect(((index-- == 0 && (read(pair[1], choice.template emplace<Ts>()), true)) || ...),
           "a known kind of step");
  }
  template <Struct T>
  void read(Reference from, T& value) {
    const flexbuffers::Vector list = listAt(from);
    auto fields = fieldsOf(value);
    expect(list.size() == std::tuple_size_v<decltype(fields)>, "another number of fields");
    expect(++depth_ <= kDeepest, "less nesting");
    size_t next = 0;
    std::apply([&](auto&... each) { (read(list[next++], each), ...); }, fields);
    --depth_;
  }

  static constexpr int kDeepest = 256;

 private:
  /// FlexBuffers may refer to one value from many places.
  static constexpr int64_t kMostSharing = 16;

  static void expect(bool holds, const char* what) {
    if (!holds) fail("expected {}", what);
  }
  void spend(size_t amount) { expect((budget_ -= int64_t(amount) + 1) >= 0, "less repetition"); }
  flexbuffers::Vector listAt(Reference from) {
    expect(from.GetType() == flexbuffers::FBT_VECTOR, "a list");
    spend(from.AsVector().size());
    return from.AsVector();
  }

  int64_t budget_;
  int depth_ = 0;
  std::unordered_map<const char*, std::optional<Size>> sizes_;
};

}  // namespace

std::vector<uint8_t> encode(const Description& description) {
  Encoder encoder;
  encoder.write(description);
  encoder.builder.Finish();
  return encoder.builder.GetBuffer();
}

Description decode(std::span<const std::byte> bytes) {
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
              flexbuffers::Verifier(start, bytes.size(), nullptr, /*_check_alignment=*/true,
                                    2 * Decoder::kDeepest)
                  .VerifyBuffer(),
          "expected FlexBuffers");
  Description description;
  Decoder(bytes.size()).read(flexbuffers::GetRoot(start, bytes.size()), description);
  return description;
}

}  // namespace lazuli::runtime::file
