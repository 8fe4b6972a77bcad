#include "runtime/bound_matmul.h"
#include "runtime/deep_product.h"
#include "runtime/short_product.h"

namespace lazuli::runtime {
namespace {

/// Rows that are contiguous are read where they are. Others are copied, a block at a time.
class MatrixRows : public LeftOperand {
 public:
  explicit MatrixRows(const Matrix& matrix) : matrix_(matrix) {}

  void locate(Span rows, int64_t /*segment*/, Span depth, const float** pointers,
              float* spare) const override {
    Matrix part = matrix_.from(rows.begin, depth.begin);
    if (part.across != 1) {
      // An odd number of cache lines keeps the rows in different sets.
      int64_t stride = (piecesOf(depth.size(), 16) | 1) * 16;
      for (int64_t at = 0; at < depth.size(); at += kPanel)
        packPanel(part.from(0, at), rows.size(), std::min(kPanel, depth.size() - at), spare + at,
                  stride);
      part = {spare, stride, 1};
    }
    for (int64_t row = 0; row < rows.size(); ++row) pointers[row] = &part.at(row, 0);
  }

 private:
  Matrix matrix_;
};

Packing panelPacking(const MatrixBatch& right) {
  int64_t depth = right.rows, columns = right.columns, down = right.down, across = right.across;
  auto forEachPanel = [=](const auto& visit) {
    return [=](float* plain, float* packed) {
      shareOut(threadsFor(panelsOf(columns), depth * columns), panelsOf(columns),
               [&](int, int64_t begin, int64_t end) {
                 for (int64_t panel = begin; panel < end; ++panel)
                   visit(Matrix{plain, down, across}.from(0, panel * kPanel),
                         columnsOf(panel, columns).size(), packed + panel * depth * kPanel);
               });
    };
  };
  return {Hash().add("panels").add(depth).add(columns).add(down).add(across),
          packedFloats(depth, columns) * sizeof(float),
          asBytes(forEachPanel([=](const Matrix& plain, int64_t width, float* panel) {
            packPanel(plain, depth, width, panel);
          })),
          asBytes(forEachPanel([=](const Matrix& plain, int64_t width, const float* panel) {
            for (int64_t row = 0; row < depth; ++row)
              for (int64_t column = 0; column < width; ++column)
                plain.at(row, column) = panel[row * kPanel + column];
          }))};
}

/// Checking a packed copy against a borrowed weight would cost more than it saves.
bool keepsPacked(const Matmul& matmul, const Binding& binding) {
  return binding.isPrepared(matmul.rhs) && !binding.isBorrowed(matmul.rhs);
}

void addCost(Cost& total, const Cost& part) {
  total.detail += (total.detail.empty() ? "" : " and ") + part.detail;
  total.operations += part.operations;
}

bool isShort(const Matmul& matmul, const Binding& binding) {
  MatrixBatch left(matmul.lhs, binding), right(matmul.rhs, binding), result(matmul.result, binding);
  return !keepsPacked(matmul, binding) && result.size() == 1 && left.across == 1 &&
         right.down == 1 && ShortProduct::suits({result.rows, result.columns, left.columns});
}

Task bindShortProduct(const Matmul& matmul, const std::optional<Epilogue>& epilogue,
                      Binding& binding) {
  MatrixBatch left(matmul.lhs, binding), right(matmul.rhs, binding), result(matmul.result, binding);
  ShortProduct product({result.rows, result.columns, left.columns});
  addCost(binding.cost, costOf(left, right, result));
  binding.needScratch(product.scratchBytes());
  return [=, bias = binding.address(matmul.bias),
          finish = BoundEpilogue(epilogue, binding, result.rows)](const Frame& frame) mutable {
    auto matrixOf = [&](const MatrixBatch& one) {
      return Matrix{reinterpret_cast<float*>(one.at(0, frame)), one.down, one.across};
    };
    finish.enter(frame);
    product.run({matrixOf(left), matrixOf(right), matrixOf(result),
                 bias ? elementsAt<float>(*bias, frame) : nullptr, finish},
                frame.scratch);
  };
}

}  // namespace

bool isMatrixLayout(const View& view) {
  Size rows = view.shape.end()[-2], columns = view.shape.back();
  Size down = view.strides.end()[-2], across = view.strides.back();
  if (columns == 1 || across == 1) return rows == 1 || down >= columns;
  return (rows == 1 || down == 1) && across >= rows;
}

BoundMatmul::BoundMatmul(const Matmul& matmul, Binding& binding, int threads)
    : left_(matmul.lhs, binding),
      right_(matmul.rhs, binding),
      result_(matmul.result, binding),
      bias_(binding.address(matmul.bias)),
      threads_(threadsFor(threads, result_.size() * std::max(left_.rows, kTileRows) * right_.rows *
                                       right_.columns / 8)),
      product_({result_.rows, result_.columns, 1, left_.columns},
               sharesOutWell(result_.size()) ? 1 : threads_, keepsPacked(matmul, binding)) {
  if (product_.isPacked()) binding.packings[matmul.rhs.slot] = panelPacking(right_);
}

void BoundMatmul::run(const Frame& frame, int64_t item, std::byte* scratch,
                      const BoundEpilogue& epilogue) const {
  int64_t batch = result_.size();
  auto matrixOf = [&](const MatrixBatch& all) {
    return Matrix{reinterpret_cast<float*>(all.at(item % batch, frame)), all.down, all.across};
  };
  product_.run({MatrixRows(matrixOf(left_)), matrixOf(right_), matrixOf(result_),
                bias_ ? elementsAt<float>(*bias_, frame) : nullptr, epilogue},
               int(item / batch), scratch);
}

bool sharesOutWell(int64_t items) {
  return items % omp_get_max_threads() == 0 || items >= 4 * omp_get_max_threads();
}

Step matmulStep(std::vector<Matmul> matmuls, std::optional<Epilogue> epilogue) {
  return [matmuls = std::move(matmuls), epilogue = std::move(epilogue)](Binding& binding) -> Task {
    if (Task deep = matmuls.size() == 1 ? bindDeepProduct(matmuls[0], epilogue, binding) : nullptr)
      return deep;
    if (std::ranges::all_of(matmuls, [&](const Matmul& each) { return isShort(each, binding); })) {
      std::vector<Task> tasks;
      for (const Matmul& matmul : matmuls)
        tasks.push_back(bindShortProduct(matmul, epilogue, binding));
      return [tasks](const Frame& frame) {
        for (const Task& task : tasks) task(frame);
      };
    }
    std::vector<BoundMatmul> all;
    int64_t items = 0;
    int threads = 1;
    size_t scratch = 0;
    for (const Matmul& matmul : matmuls) {
      const BoundMatmul& bound = all.emplace_back(matmul, binding, omp_get_max_threads());
      items += bound.items();
      threads = std::max(threads, bound.threads());
      scratch = std::max(scratch, bound.scratchBytesPerThread());
      addCost(binding.cost, bound.cost());
    }
    binding.needScratch(scratch * threads);
    int64_t rows = matmuls[0].result.shape[0].evaluate(binding.symbols);
    return [=, finish = BoundEpilogue(epilogue, binding, rows)](const Frame& frame) mutable {
      finish.enter(frame);
      takeTurns(threads, items, [&](int thread, int64_t item) {
        auto matmul = all.begin();
        while (item >= matmul->items()) item -= matmul++->items();
        matmul->run(frame, item, frame.scratch + thread * scratch, finish);
      });
    };
  };
}

}  // namespace lazuli::runtime
