#include <ranges>
#include <set>

#include "ops/registry.h"

namespace lazuli::ops {
namespace {

/// A definition that was written for reals may lack a conjugate, or take what eager refuses. So an
/// op takes complex tensors only once conformance has passed it, and it is listed here.
constexpr std::string_view kComplexOps =
    // Views
    "_conj _neg_view _reshape_alias _unsafe_view alias as_strided broadcast_to detach diagonal "
    "expand flatten permute reshape select slice split split_with_sizes squeeze t transpose unbind "
    "unflatten unfold unsafe_split unsafe_split_with_sizes unsqueeze view_as_real "
    // Copies
    "_chunk_cat _to_copy as_strided_scatter block_diag cat channel_shuffle clone col2im "
    "constant_pad_nd contiguous convert_element_type copy diag_embed diagonal_backward "
    "diagonal_scatter flip im2col lift_fresh lift_fresh_copy pixel_shuffle pixel_unshuffle "
    "reflection_pad1d reflection_pad1d_backward reflection_pad2d reflection_pad2d_backward "
    "reflection_pad3d reflection_pad3d_backward repeat replication_pad1d "
    "replication_pad1d_backward "
    "replication_pad2d replication_pad2d_backward replication_pad3d replication_pad3d_backward "
    "roll "
    "rot90 select_backward select_scatter slice_backward slice_scatter stack to type_as "
    "unfold_backward "
    // Factories
    "_efficientzerotensor empty empty_like empty_permuted empty_strided eye fill full full_like "
    "new_empty new_empty_strided new_full new_ones new_zeros normal_functional ones ones_like rand "
    "rand_like randn randn_like scalar_tensor uniform zero zeros zeros_like "
    // Indexing
    "_index_put_impl _unsafe_index _unsafe_index_put _unsafe_masked_index "
    "_unsafe_masked_index_put_accumulate count_nonzero embedding gather index index_add index_copy "
    "index_fill index_put index_select masked_fill masked_scatter masked_scatter_backward "
    "masked_select nonzero nonzero_static put scatter scatter_add take tril triu where "
    // Element-wise
    "_conj_physical abs add addcdiv addcmul angle conj_physical cos cosh div eq exp isinf isnan "
    "lerp "
    "log logical_and logical_not logical_or logical_xor mul ne neg pow reciprocal rsqrt rsub sgn "
    "sigmoid "
    "sigmoid_backward sin sinh sqrt sub tan tanh tanh_backward "
    // Reductions and products
    "_fft_c2c _fft_c2r addbmm addmm addmv addr all any baddbmm bmm cumsum dist dot linalg_cross "
    "linalg_vector_norm linear matmul mean mm mv norm std std_mean sum trace var var_mean vdot "
    // Sizes
    "_assert_tensor_metadata dim numel size sym_is_contiguous sym_numel sym_size "
    "sym_storage_offset sym_stride";

}  // namespace

bool takesComplex(std::string_view name) {
  static const auto& names = *[] {
    auto* all = new std::set<std::string_view>;
    for (auto word : std::views::split(kComplexOps, ' ')) all->emplace(word.begin(), word.end());
    return all;
  }();
  name.remove_prefix(name.find("::") + 2);
  // Of the overloads of `view`, one reads the bits.
  return name == "view" || names.contains(name.substr(0, name.find('.')));
}

}  // namespace lazuli::ops
