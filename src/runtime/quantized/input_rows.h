// The input of a quantized contraction as the rows of a matrix, in the type that is multiplied. For
// a convolution a row holds all that one pixel of the result reads (im2col).
#pragma once

#include "runtime/quantized/arithmetic.h"

namespace lazuli::runtime {

/// Writes `from[i] - zero`. Bytes keep their zero point, and only move to the range of `To`.
template <typename From, typename To>
void convertTerms(const From* from, int64_t count, float zero, To* to) {
  constexpr bool kIsSigned = std::is_signed_v<From>, kWidens = sizeof(From) < sizeof(To);
  auto convert = [&]<int Lanes>(int64_t at) {
    if constexpr (kWidens && Lanes > 1) {
      const Bytes16 bytes = Lanes == 16 ? loadAs<Bytes16>(from + at) : loadEightBytes(from + at);
      if constexpr (std::is_same_v<To, float>) {
        store(to + at, toFloats(widenedToInts<kIsSigned>(bytes)) - zero);
      } else {
        const Shorts16 terms = widenedToShorts<kIsSigned>(bytes) - To(zero);
        std::memcpy(to + at, &terms, Lanes * sizeof(To));
      }
    } else {
      std::array<To, Lanes> terms;
      for (int i = 0; i < Lanes; ++i)
        terms[i] = sizeof(To) == 1 ? To(from[at + i] + 128 * (kIsSigned != std::is_signed_v<To>))
                                   : To(from[at + i] - To(zero));
      std::ranges::copy(terms, to + at);
    }
  };
  // The last vector overlaps the one before it.
  auto inVectors = [&]<int Lanes>() {
    for (int64_t at = 0; at + Lanes < count; at += Lanes) convert.template operator()<Lanes>(at);
    convert.template operator()<Lanes>(count - Lanes);
  };
  constexpr int kLanes = 32 / sizeof(To);
  if (count >= kLanes)
    inVectors.template operator()<kLanes>();
  else if (count >= 8)
    inVectors.template operator()<8>();
  else if (count > 0)
    inVectors.template operator()<1>();
}

/// Calls `body(elements)` with the address in its own type.
inline void withElements(DType dtype, const std::byte* address, const auto& body) {
  if (dtype == DType::Int8) return body(reinterpret_cast<const int8_t*>(address));
  body(reinterpret_cast<const uint8_t*>(address));
}

/// One spatial dimension of a convolution.
struct ConvolvedAxis {
  bool isPlain() const { return taps == 1 && stride == 1 && padding == 0; }
  /// The taps that meet the input for a position of the result, and where tap 0 would.
  std::pair<Span, int64_t> tapsAt(int64_t position) const {
    const int64_t first = position * stride - padding;
    if (first >= 0 && first + (taps - 1) * dilation < inputs) return {{0, taps}, first};
    auto reaching = [&](int64_t border) {
      return std::min(divideCeil(std::max<int64_t>(border - first, 0), dilation), taps);
    };
    return {{reaching(0), reaching(inputs)}, first};
  }

  int64_t inputs = 1, outputs = 1, taps = 1, stride = 1, padding = 0, dilation = 1;
};

class InputRows {
 public:
  InputRows(const QuantizedContraction& step, Binder& binder)
      : dtype(step.input.dtype),
        images(binder.evaluate(step.input.shape[0])),
        channels(binder.evaluate(step.input.shape[1])),
        address(binder.address(step.input)),
        zeros_(binder.address(step.inputZero)),
        zeroStride_(step.inputZero && binder.evaluate(numel(step.inputZero->shape)) > 1) {
    for (size_t i = 0; i < step.strides.size(); ++i)
      (i + 1 == step.strides.size() ? across : down) =
          ConvolvedAxis{binder.evaluate(step.input.shape[i + 2]),
                        binder.evaluate(step.result.shape[i + 2]),
                        binder.evaluate(step.weight.shape[i + 2]),
                        step.strides[i],
                        step.padding[i],
                        step.dilations[i]};
  }

  int64_t count() const { return images * down.outputs * across.outputs; }
  float zeroOf(int64_t row, const Frame& frame) const {
    return zeros_ ? elementsAt<float>(*zeros_, frame)[row * zeroStride_] : 0;
  }
  /// Whether it holds integers, and each zero point is in the range of their type.
  bool isInteger(const Frame& frame) const {
    if (isFloat(dtype)) return false;
    for (int64_t row = 0; row < (zeroStride_ ? count() : 1); ++row) {
      const float zero = zeroOf(row, frame);
      if (!isSmallInteger(zero) || (dtype == DType::Int8 ? zero > 127 : zero < 0)) return false;
    }
    return true;
  }
  /// The zero point of a row that is written as such bytes.
  template <typename Byte>
  int32_t zeroAs(int64_t row, const Frame& frame) const {
    return int32_t(zeroOf(row, frame)) + 128 * ((dtype == DType::Int8) - std::is_signed_v<Byte>);
  }

  /// Each row is padded with zeros, to its `paddedDepth`.
  template <typename To>
  void write(Span rows, const Frame& frame, To* to, int64_t stride) const {
    auto writeFrom = [&](const auto* input) { writeRows(rows, frame, input, to, stride); };
    if constexpr (std::is_same_v<To, float>)
      if (isFloat(dtype)) return writeFrom(elementsAt<float>(address, frame));
    withElements(dtype, address.in(frame), writeFrom);
  }

  /// A line of an image of integers, by its number in the padded image. It fills the rest with
  /// zeros.
  template <typename To>
  void writePaddedLine(int64_t image, int64_t line, const Frame& frame, std::span<To> to) const {
    const int64_t y = line - down.padding, margin = across.padding * channels,
                  count = across.inputs * channels;
    if (y < 0 || y >= down.inputs) return void(std::ranges::fill(to, 0));
    std::ranges::fill(to.first(margin), 0);
    withElements(dtype, address.in(frame), [&](const auto* input) {
      convertTerms(input + (image * down.inputs + y) * count, count, zeroOf(0, frame), &to[margin]);
    });
    std::ranges::fill(to.subspan(margin + count), 0);
  }

  DType dtype;
  int64_t images, channels;
  ConvolvedAxis down, across;
  Address address;

 private:
  template <typename From, typename To>
  [[gnu::flatten]] void writeRows(Span rows, const Frame& frame, const From* input, To* to,
                                  int64_t stride) const {
    const int64_t lineDepth = across.taps * channels, depth = down.taps * lineDepth;
    if (down.isPlain() && across.isPlain()) {
      for (int64_t row = rows.begin; row < rows.end; ++row, to += stride) {
        if (depth % kTermsAtOnce)
          std::fill_n(to + paddedDepth(depth) - kTermsAtOnce, kTermsAtOnce, 0);
        convertTerms(input + row * depth, depth, zeroOf(row, frame), to);
      }
      return;
    }
    int64_t x = rows.begin % across.outputs, y = rows.begin / across.outputs % down.outputs,
            image = rows.begin / across.outputs / down.outputs;
    for (int64_t row = rows.begin; row < rows.end; ++row, to += stride) {
      const float zero = zeroOf(row, frame);
      const auto [lines, top] = down.tapsAt(y);
      const auto [taps, leftmost] = across.tapsAt(x);
      std::fill_n(to + paddedDepth(depth) - kTermsAtOnce, kTermsAtOnce, 0);
      if (lines.size() < down.taps || taps.size() < across.taps)
        std::fill_n(to, depth, sizeof(To) == 1 ? zeroAs<To>(row, frame) : 0);
      const int64_t run = across.dilation == 1 ? taps.size() : 1;
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const int64_t start =
            (image * down.inputs + top + line * down.dilation) * across.inputs + leftmost;
        for (int64_t tap = taps.begin; tap < taps.end; tap += run)
          convertTerms(input + (start + tap * across.dilation) * channels, run * channels, zero,
                       to + line * lineDepth + tap * channels);
      }
      if (++x < across.outputs) continue;
      x = 0;
      if (++y == down.outputs) y = 0, ++image;
    }
  }

  std::optional<Address> zeros_;
  int64_t zeroStride_;
};

}  // namespace lazuli::runtime
