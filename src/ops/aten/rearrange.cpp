// Ops that move elements between dimensions, or into a larger tensor of zeros.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// Splits the last three dimensions into `parts`, reorders those, and joins them into `joined`.
Tensor regrouped(const Tensor& x, Shape parts, Ints order, const Shape& joined) {
  Shape shape(x.shape.begin(), x.shape.end() - 3);
  parts.insert(parts.begin(), numel(shape));
  order.insert(order.begin(), 0);
  shape.insert(shape.end(), joined.begin(), joined.end());
  return channelsLastIf(looksChannelsLast(x), reshape(transpose(reshape(x, parts), order), shape));
}

/// The patches of `[batch, channels, height, width]`, padded, as `im2col` orders them:
/// `[batch, channels, rows of a patch, its columns, patches down, patches across]`.
struct Patches {
  Patches(const Shape& image, const Ints& kernel, const Ints& dilations, const Ints& padding,
          const Ints& strides)
      : padded(image), low(2), indexing{{image[0], image[1], 0, 0, 0, 0}, {0, 1, -1, -1}} {
    require(
        kernel.size() == 2 && dilations.size() == 2 && padding.size() == 2 && strides.size() == 2,
        "needs two of each size");
    for (int i : {0, 1}) {
      require(
          kernel[i] > 0 && dilations[i] > 0 && strides[i] > 0 && padding[i] >= 0 &&
              image[i + 2] > 0 && image[1] > 0,
          "the image, kernel, dilation and stride must be positive, and the padding not negative");
      low.emplace_back(padding[i]);
      Size room = (padded[i + 2] += 2 * padding[i]) - (kernel[i] - 1) * dilations[i] - 1;
      require(room >= 0, "the kernel {} is larger than the image {}", toShape(kernel), image);
      indexing.shape[2 + i] = kernel[i];
      indexing.shape[4 + i] = room / strides[i] + 1;
      indexing.indices.push_back(positions(indexing.shape, 2 + i) * dilations[i] +
                                 positions(indexing.shape, 4 + i) * strides[i]);
    }
    const Shape& all = indexing.shape;
    columns = {all[0], all[1] * all[2] * all[3], all[4] * all[5]};
  }

  Shape padded, low, columns;
  Indexing indexing;
};

}  // namespace

LAZULI_OP("aten::pixel_shuffle", (Tensor x, int64_t factor)) {
  require(x.rank() >= 3 && factor > 0 && factor < 1 << 30 && x.size(-3) % (factor * factor) == 0,
          "cannot spread the channels of {} by {}", x.shape, factor);
  Size channels = x.size(-3) / (factor * factor), height = x.size(-2), width = x.size(-1);
  return regrouped(x, {channels, factor, factor, height, width}, {1, 4, 2, 5, 3},
                   {channels, height * factor, width * factor});
}

LAZULI_OP("aten::pixel_unshuffle", (Tensor x, int64_t factor)) {
  require(x.rank() >= 3 && factor > 0 && x.size(-2) % factor == 0 && x.size(-1) % factor == 0,
          "cannot gather the pixels of {} by {}", x.shape, factor);
  Size channels = x.size(-3), height = x.size(-2) / factor, width = x.size(-1) / factor;
  return regrouped(x, {channels, height, factor, width, factor}, {1, 3, 5, 2, 4},
                   {channels * factor * factor, height, width});
}

LAZULI_OP("aten::channel_shuffle", (Tensor x, Size groups)) {
  require(x.rank() > 2 && groups > 0 && x.shape[1] % groups == 0, "cannot shuffle {} in {} groups",
          x.shape, groups);
  return channelsLastIf(looksChannelsLast(x),
                        reshape(swapDims(splitDim(x, 1, groups), 1, 2), x.shape));
}

LAZULI_OP("aten::im2col", (Tensor x, Ints kernel, Ints dilations, Ints padding, Ints strides)) {
  require((x.rank() == 3 || x.rank() == 4) && category(x.dtype) != 1,
          "an image cannot be {} of shape {}", x.dtype, x.shape);
  Tensor images = x.rank() == 3 ? unsqueeze(x, 0) : x;
  Patches patches(images.shape, kernel, dilations, padding, strides);
  Tensor columns = reshape(gather(place(images, 0, patches.low, patches.padded), patches.indexing),
                           patches.columns);
  return squeeze(columns, x.rank() == 3 ? Ints{0} : Ints());
}

LAZULI_OP("aten::col2im",
          (Tensor x, Shape size, Ints kernel, Ints dilations, Ints padding, Ints strides)) {
  require((x.rank() == 2 || x.rank() == 3) && category(x.dtype) != 1 && size.size() == 2 &&
              numel(toShape(kernel)) > 0,
          "cannot fold {} of shape {} into {}", x.dtype, x.shape, size);
  Tensor columns = x.rank() == 2 ? unsqueeze(x, 0) : x;
  Shape image{columns.shape[0], columns.shape[1] / numel(toShape(kernel)), size[0], size[1]};
  Patches patches(image, kernel, dilations, padding, strides);
  require(columns.shape == patches.columns, "an image of {} has the patches {}, not {}", size,
          patches.columns, x.shape);
  Tensor sums = scatter(full(patches.padded, 0, x.dtype), patches.indexing,
                        reshape(x, patches.indexing.shape), Fn::Add);
  return squeeze(slice(sums, patches.low, image, Shape(4, 1)), x.rank() == 2 ? Ints{0} : Ints());
}

LAZULI_OP("aten::rot90", (Tensor x, int64_t turns, Ints dims)) {
  require(dims.size() == 2 && wrapDims(dims, x.rank()).size() == 2, "needs two dimensions");
  turns &= 3;
  Tensor y = call("aten::flip",
                  {x, sizes(turns == 2 ? toShape(dims) : Shape(turns % 2, dims[turns == 1]))})[0];
  if (turns % 2 == 0) return turns ? y : reshape(y, y.shape);
  y = call("aten::transpose.int", {y, Tensor(dims[0]), Tensor(dims[1])})[0];
  return likeOperands(y, {y});
}

LAZULI_OP("aten::diag_embed", (Tensor x, Size offset, int64_t down, int64_t across)) {
  Size side = x.size(-1) + std::max(offset, -offset);
  Shape shape(x.shape.begin(), x.shape.end() - 1);
  for (int64_t dim : wrapDims({down, across}, x.rank() + 1))
    shape.insert(shape.begin() + dim, side);
  return call("aten::diagonal_backward",
              {x, sizes(shape), Tensor(offset), Tensor(down), Tensor(across)});
}

LAZULI_OP("aten::block_diag", (Tensors blocks)) {
  require(!blocks.empty(), "needs a tensor");
  Size width, left;
  for (Tensor& block : blocks) {
    require(block.rank() <= 2, "a block cannot have the shape {}", block.shape);
    if (block.rank() < 2) block = unsqueeze(flat(block), 0);
    width += block.shape[1];
  }
  DType dtype = resultType(blocks);
  for (Tensor& block : blocks)
    block = place(block.to(dtype), 0, {0, std::exchange(left, left + block.shape[1])},
                  {block.shape[0], width});
  return concat(blocks, 0);
}

LAZULI_OP("aten::_chunk_cat", (Tensors parts, int64_t over, int64_t count)) {
  require(!parts.empty() && count > 0, "needs a tensor and a count");
  Tensors chunks;
  for (const Tensor& part : parts) {
    require(
        part.dtype == parts[0].dtype && part.numel() != 0 && part.rank() > 0 &&
            (over >= 0 || part.rank() == parts[0].rank()),
        "needs tensors with elements, of one dtype, and of one rank if the dimension is negative");
    int64_t dim = wrapDim(over, part.rank());
    Shape padded = part.shape, shape(padded.begin(), padded.begin() + dim);
    padded[dim] = ceilDiv(padded[dim], count) * count;
    shape.insert(shape.end(), {count, numel({padded.begin() + dim, padded.end()}) / count});
    chunks.push_back(reshape(place(part, 0, Shape(part.rank()), padded), shape));
  }
  return concat(chunks, chunks[0].rank() - 1);
}

}  // namespace lazuli::ops
