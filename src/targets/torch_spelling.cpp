#include "targets/torch_spelling.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

namespace lazuli::targets {
namespace {

// `make interop` holds this against torch-mlir.
constexpr const char* kUnknownToTorchMlir = R"(
aten::__lshift__.Tensor aten::__rshift__.Tensor aten::_assert_async aten::_assert_async.msg
aten::_batch_norm_with_update_functional aten::_cdist_backward aten::_cdist_forward
aten::_chunk_cat aten::_conj_physical aten::_ctc_loss aten::_ctc_loss_backward
aten::_efficientzerotensor aten::_embedding_bag_backward aten::_embedding_bag_forward_only
aten::_embedding_bag_per_sample_weights_backward aten::_euclidean_dist aten::_local_scalar_dense
aten::_native_batch_norm_legit.no_stats aten::_native_batch_norm_legit_functional
aten::_native_batch_norm_legit_no_training aten::_pdist_backward aten::_pdist_forward
aten::_prelu_kernel aten::_prelu_kernel_backward aten::_sample_dirichlet
aten::_scaled_dot_product_flash_attention_for_cpu
aten::_scaled_dot_product_flash_attention_for_cpu_backward aten::_standard_gamma aten::_unique
aten::_unique2 aten::_unsafe_index.Tensor aten::_unsafe_index_put aten::_unsafe_masked_index
aten::_unsafe_masked_index_put_accumulate aten::_upsample_bicubic2d_aa
aten::_upsample_bicubic2d_aa_backward aten::_upsample_bilinear2d_aa
aten::_upsample_bilinear2d_aa_backward aten::_upsample_nearest_exact1d
aten::_upsample_nearest_exact1d_backward aten::_upsample_nearest_exact2d
aten::_upsample_nearest_exact2d_backward aten::_upsample_nearest_exact3d
aten::_upsample_nearest_exact3d_backward aten::adaptive_max_pool2d_backward
aten::adaptive_max_pool3d_backward aten::addmv aten::addr aten::affine_grid_generator
aten::all.dims aten::angle aten::batch_norm_backward aten::bitwise_and.Scalar_Tensor
aten::bitwise_left_shift.Scalar_Tensor aten::bitwise_left_shift.Tensor_Scalar
aten::bitwise_or.Scalar aten::bitwise_or.Scalar_Tensor aten::bitwise_right_shift.Scalar_Tensor
aten::bitwise_right_shift.Tensor_Scalar aten::bitwise_xor.Scalar aten::bitwise_xor.Scalar_Tensor
aten::block_diag aten::bucketize.Scalar aten::cauchy aten::convolution_backward_overrideable
aten::convolution_overrideable aten::copysign.Scalar aten::cummax aten::cummin
aten::diagonal_backward aten::digamma aten::dist aten::embedding_renorm aten::empty_permuted
aten::erfc aten::floor.float aten::floordiv.float aten::fractional_max_pool2d
aten::fractional_max_pool2d_backward aten::fractional_max_pool3d
aten::fractional_max_pool3d_backward aten::frexp.Tensor aten::gcd aten::geometric
aten::glu_backward aten::grid_sampler_2d aten::grid_sampler_2d_backward aten::grid_sampler_3d
aten::grid_sampler_3d_backward aten::gru.input aten::hardshrink_backward
aten::hardsigmoid_backward aten::hardswish_backward aten::histc aten::histogram.bin_ct
aten::histogram.bins_tensor aten::huber_loss aten::huber_loss_backward aten::hypot aten::i0
aten::igamma aten::igammac aten::index_add aten::index_copy aten::index_fill.int_Scalar
aten::index_fill.int_Tensor aten::index_reduce aten::isin.Scalar_Tensor aten::isin.Tensor_Scalar
aten::isin.Tensor_Tensor aten::lcm aten::le.float aten::lgamma aten::lift_fresh
aten::linspace.Scalar_Tensor aten::linspace.Tensor_Scalar aten::linspace.Tensor_Tensor
aten::log_normal aten::logit_backward aten::logspace aten::logspace.Scalar_Tensor
aten::logspace.Tensor_Scalar aten::logspace.Tensor_Tensor aten::lstm.input
aten::masked_scatter_backward aten::median aten::median.dim aten::mish_backward aten::mode
aten::multi_margin_loss aten::multi_margin_loss_backward aten::multilabel_margin_loss_backward
aten::multilabel_margin_loss_forward aten::mvlgamma aten::nanmedian aten::nanmedian.dim
aten::nansum aten::ne.float aten::nextafter aten::normal.Tensor_Tensor aten::normal.Tensor_float
aten::normal.float_Tensor aten::normal.float_float aten::poisson aten::polygamma aten::pow.float
aten::pow.int aten::put aten::randint_like aten::randint_like.low_dtype aten::random.to
aten::randperm aten::randperm.generator aten::reflection_pad1d_backward
aten::reflection_pad2d_backward aten::reflection_pad3d_backward aten::remainder.Scalar_Tensor
aten::remainder.float aten::replication_pad1d_backward aten::replication_pad2d_backward
aten::replication_pad3d_backward aten::rnn_relu.input aten::rnn_tanh.input aten::round.float
aten::rsub.Tensor aten::scatter.value_reduce aten::searchsorted.Scalar aten::searchsorted.Tensor
aten::select_backward aten::silu_backward aten::sinc aten::slice_backward aten::smooth_l1_loss
aten::smooth_l1_loss_backward aten::soft_margin_loss aten::soft_margin_loss_backward
aten::softshrink_backward aten::sort.stable aten::special_airy_ai aten::special_bessel_j0
aten::special_bessel_j1 aten::special_bessel_y0 aten::special_bessel_y1
aten::special_chebyshev_polynomial_t aten::special_chebyshev_polynomial_t.n_scalar
aten::special_chebyshev_polynomial_t.x_scalar aten::special_chebyshev_polynomial_u
aten::special_chebyshev_polynomial_u.n_scalar aten::special_chebyshev_polynomial_u.x_scalar
aten::special_chebyshev_polynomial_v aten::special_chebyshev_polynomial_v.n_scalar
aten::special_chebyshev_polynomial_v.x_scalar aten::special_chebyshev_polynomial_w
aten::special_chebyshev_polynomial_w.n_scalar aten::special_chebyshev_polynomial_w.x_scalar
aten::special_entr aten::special_erfcx aten::special_hermite_polynomial_h
aten::special_hermite_polynomial_h.n_scalar aten::special_hermite_polynomial_h.x_scalar
aten::special_hermite_polynomial_he aten::special_hermite_polynomial_he.n_scalar
aten::special_hermite_polynomial_he.x_scalar aten::special_i0e aten::special_i1
aten::special_i1e aten::special_laguerre_polynomial_l
aten::special_laguerre_polynomial_l.n_scalar aten::special_laguerre_polynomial_l.x_scalar
aten::special_legendre_polynomial_p aten::special_legendre_polynomial_p.n_scalar
aten::special_legendre_polynomial_p.x_scalar aten::special_log_ndtr
aten::special_modified_bessel_i0 aten::special_modified_bessel_i1
aten::special_modified_bessel_k0 aten::special_modified_bessel_k1 aten::special_ndtri
aten::special_scaled_modified_bessel_k0 aten::special_scaled_modified_bessel_k1
aten::special_shifted_chebyshev_polynomial_t
aten::special_shifted_chebyshev_polynomial_t.n_scalar
aten::special_shifted_chebyshev_polynomial_t.x_scalar
aten::special_shifted_chebyshev_polynomial_u
aten::special_shifted_chebyshev_polynomial_u.n_scalar
aten::special_shifted_chebyshev_polynomial_u.x_scalar
aten::special_shifted_chebyshev_polynomial_v
aten::special_shifted_chebyshev_polynomial_v.n_scalar
aten::special_shifted_chebyshev_polynomial_v.x_scalar
aten::special_shifted_chebyshev_polynomial_w
aten::special_shifted_chebyshev_polynomial_w.n_scalar
aten::special_shifted_chebyshev_polynomial_w.x_scalar aten::special_spherical_bessel_j0
aten::special_xlog1py aten::special_xlog1py.other_scalar aten::special_xlog1py.self_scalar
aten::special_zeta aten::special_zeta.other_scalar aten::special_zeta.self_scalar
aten::sqrt.float aten::squeeze.dims aten::std_mean.correction aten::sym_is_contiguous
aten::sym_numel aten::sym_size.int aten::sym_storage_offset aten::sym_stride.int aten::take
aten::unfold_backward aten::unsafe_split.Tensor aten::unsafe_split_with_sizes
aten::upsample_bicubic2d aten::upsample_bicubic2d_backward aten::upsample_bilinear2d_backward
aten::upsample_linear1d aten::upsample_linear1d_backward aten::upsample_nearest1d_backward
aten::upsample_nearest3d aten::upsample_nearest3d_backward aten::upsample_trilinear3d
aten::upsample_trilinear3d_backward aten::vdot aten::xlogy.Scalar_Other aten::xlogy.Scalar_Self
prim::abs.float prim::abs.int prim::max.float prim::min.float
)";

}  // namespace

bool isUnknownToTorchMlir(const std::string& schemaName) {
  static const auto& names = *[] {
    llvm::SmallVector<llvm::StringRef> words;
    llvm::SplitString(kUnknownToTorchMlir, words);
    return new llvm::StringSet<>(llvm::from_range, words);
  }();
  return names.contains(schemaName);
}

}  // namespace lazuli::targets
