include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Prim_Dialect : Dialect {
  let name = "prim";
  let cppNamespace = "::lazuli::prim";
  let summary = "The primitives to which every ATen op lowers";
  let description = [{
    Nothing here broadcasts or promotes by itself. A tensor with a dynamic dimension spells out
    its sizes in its encoding, as in `tensor<?x4xf32, #prim.sizes<["2*s0", 4]>>`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Prim_SizesAttr : AttrDef<Prim_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let summary = "A list of numbers and polynomials in the function's symbols";
  let parameters = (ins ArrayRefParameter<"::lazuli::prim::ExactSize">:$sizes);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::lazuli::Shape";
  let convertFromStorage = "$_self.shape()";
  let constBuilderCall = "::lazuli::prim::SizesAttr::of($_builder.getContext(), $0)";
  let extraClassDeclaration = [{
    static SizesAttr of(mlir::MLIRContext* context, const Shape& shape);
    Shape shape() const;
  }];
}

def Prim_FunctionAttr : Attr<CPred<"::lazuli::prim::isFunction($_self)">, "a scalar function"> {
  let storageType = "::mlir::IntegerAttr";
  let returnType = "::lazuli::Fn";
  let convertFromStorage = "::lazuli::Fn($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(int($0))";
}

def Prim_Tensor : Type<CPred<"::lazuli::prim::isTensor($_self)">,
    "a ranked tensor of a PyTorch dtype with known or symbolic sizes", "::mlir::RankedTensorType">;

class Prim_Op<string mnemonic, list<Trait> traits = []>
    : Op<Prim_Dialect, mnemonic, !listconcat(traits, [Pure])> {
  let results = (outs Prim_Tensor:$result);
  let hasVerifier = 1;
}

// An op whose operands all have the result's dtype.
class Prim_UniformOp<string mnemonic, string attributes = "">
    : Prim_Op<mnemonic, [SameOperandsAndResultElementType]> {
  let assemblyFormat = "operands " # attributes # " attr-dict `:` type(operands) `->` type($result)";
}

// ---- Sources

def Prim_ConstantOp : Prim_Op<"constant", [ConstantLike]> {
  let summary = "A number, as a tensor of rank 0";
  let arguments = (ins TypedAttrInterface:$value);
  let assemblyFormat = "$value attr-dict `->` type($result)";
  let hasFolder = 1;
}

def Prim_SizeOp : Prim_Op<"size"> {
  let summary = "A symbolic size, as an int64 tensor of rank 0";
  let arguments = (ins Prim_SizesAttr:$value);
  let assemblyFormat = "$value attr-dict `->` type($result)";
}

def Prim_IotaOp : Prim_Op<"iota"> {
  let summary = "0, 1, 2, ... in int32 or int64";
  let assemblyFormat = "attr-dict `->` type($result)";
}

// ---- Arithmetic

def Prim_MapOp : Prim_Op<"map"> {
  let summary = "A scalar function, applied to each element of operands of one shape";
  let arguments = (ins Prim_FunctionAttr:$function, Variadic<Prim_Tensor>:$inputs);
  let assemblyFormat = [{
    custom<Function>($function) $inputs attr-dict `:` type($inputs) `->` type($result)
  }];
  let hasFolder = 1;
}

def Prim_ReduceOp : Prim_UniformOp<"reduce", "custom<Function>($function) $dims"> {
  let summary = "Combines the elements along `dims`, which remain with extent 1";
  let arguments = (ins Prim_Tensor:$input, Prim_FunctionAttr:$function, DenseI64ArrayAttr:$dims);
  let hasFolder = 1;
}

def Prim_ScanOp : Prim_UniformOp<"scan", "custom<Function>($function)"> {
  let summary = "Running sums, products or extremes along the last dimension";
  let arguments = (ins Prim_Tensor:$input, Prim_FunctionAttr:$function);
}

def Prim_ArgsortOp : Prim_Op<"argsort"> {
  let summary = "The int64 positions that sort the last dimension, or the first few of them";
  let description = [{ Equal elements keep their order, and NaN is greater than every number. }];
  let arguments = (ins Prim_Tensor:$input, UnitAttr:$descending);
  let assemblyFormat = [{
    $input (`descending` $descending^)? attr-dict `:` type($input) `->` type($result)
  }];
}

// A sum of products. Its operands have one dtype. Half precision is summed in float32, which is
// then the result's dtype. In a matmul or a convolution int8 may be summed in int32. Then
// `zero_point` comes off the first operand, and is what that is padded with.
class Prim_ContractionOp<string mnemonic, string attributes = "">
    : Prim_Op<mnemonic, [PredOpTrait<"the result has the dtype in which its operands are summed",
                                     CPred<"::lazuli::prim::sumsInResultType(&$_op)">>]> {
  let assemblyFormat = "operands " # attributes # " attr-dict `:` type(operands) `->` type($result)";
}

defvar Prim_ZeroPointAttr = DefaultValuedOptionalAttr<I64Attr, "0">;

def Prim_MatmulOp : Prim_ContractionOp<"matmul"> {
  let summary = "[..., m, k] times [..., k, n], with equal leading dimensions";
  let arguments = (ins Prim_Tensor:$lhs, Prim_Tensor:$rhs, Prim_ZeroPointAttr:$zero_point);
}

// Images are [batch, channels, ...], and filters [outputs, channels / groups, ...].
class Prim_ConvolutionOp<string mnemonic, dag tensors, dag more = (ins)> : Prim_ContractionOp<mnemonic,
    "`strides` $strides `padding` $padding `dilations` $dilations `groups` $groups"> {
  let arguments = !con(tensors, (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$padding,
                                     DenseI64ArrayAttr:$dilations, I64Attr:$groups), more);
}

def Prim_ConvOp : Prim_ConvolutionOp<"conv", (ins Prim_Tensor:$input, Prim_Tensor:$filter),
                                     (ins Prim_ZeroPointAttr:$zero_point)> {
  let summary = "Convolution";
}

def Prim_ConvGradInputOp
    : Prim_ConvolutionOp<"conv_grad_input", (ins Prim_Tensor:$grad, Prim_Tensor:$filter)> {
  let summary = "A convolution's gradient for its input, which is also transposed convolution";
}

def Prim_ConvGradFilterOp
    : Prim_ConvolutionOp<"conv_grad_filter", (ins Prim_Tensor:$grad, Prim_Tensor:$input)> {
  let summary = "A convolution's gradient for its filter";
}

// ---- Views: each element of the result is one element of the input

def Prim_ReshapeOp : Prim_UniformOp<"reshape"> {
  let summary = "The same elements in row-major order";
  let arguments = (ins Prim_Tensor:$input);
  let hasFolder = 1;
}

def Prim_BroadcastOp : Prim_UniformOp<"broadcast"> {
  let summary = "Repeats along new leading dimensions and along those of extent 1";
  let arguments = (ins Prim_Tensor:$input);
  let hasFolder = 1;
}

def Prim_TransposeOp : Prim_UniformOp<"transpose", "$dims"> {
  let summary = "Dimension i of the result is dimension dims[i] of the input";
  let arguments = (ins Prim_Tensor:$input, DenseI64ArrayAttr:$dims);
  let hasFolder = 1;
}

def Prim_SliceOp : Prim_UniformOp<"slice", "`from` $starts `by` $steps"> {
  let summary = "result[i] = input[starts + i * steps]. A negative step reverses";
  let arguments = (ins Prim_Tensor:$input, Prim_SizesAttr:$starts, Prim_SizesAttr:$steps);
  let hasFolder = 1;
}

def Prim_WindowsOp : Prim_UniformOp<"windows", "`strides` $strides `dilations` $dilations"> {
  let summary = "Sliding windows over the last dimensions";
  let description = [{
    `result[..., position, tap] = input[..., position * strides + tap * dilations]`, where
    `position` and `tap` have one index for each stride. Pooling is a `reduce` over the taps.
  }];
  let arguments = (ins Prim_Tensor:$input, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations);
}

// ---- Data movement

def Prim_PadOp : Prim_UniformOp<"pad", "`low` $low"> {
  let summary = "Puts the input at `low` in a result that is otherwise `fill`";
  let arguments = (ins Prim_Tensor:$input, Prim_Tensor:$fill, Prim_SizesAttr:$low);
  let hasFolder = 1;
}

def Prim_ConcatOp : Prim_UniformOp<"concat", "`along` $dim"> {
  let summary = "Joins the inputs along one dimension";
  let arguments = (ins Variadic<Prim_Tensor>:$inputs, I64Attr:$dim);
}

def Prim_UpdateOp : Prim_UniformOp<"update", "`from` $starts `by` $steps"> {
  let summary = "The base, with result[starts + i * steps] = source[i]";
  let arguments = (ins Prim_Tensor:$base, Prim_Tensor:$source, Prim_SizesAttr:$starts,
                       Prim_SizesAttr:$steps);
  let hasFolder = 1;
}

def Prim_GatherOp : Prim_Op<"gather"> {
  let summary = "Reads the input at computed positions";
  let description = [{
    Each of `indices` is int64 and has the result's shape. For each dimension of the input,
    `follows` names the result's dimension that gives the position, or is -1 if the next of
    `indices` gives it. So an embedding, `result[i, j] = input[ids[i, j], j]`, has `[-1, 1]`.
    Positions are clamped into range; a `prim.check` must make that an error.
  }];
  let arguments = (ins Prim_Tensor:$input, Variadic<Prim_Tensor>:$indices,
                       DenseI64ArrayAttr:$follows);
  let assemblyFormat = [{
    $input `[` $indices `]` `follows` $follows attr-dict `:` type(operands) `->` type($result)
  }];
}

def Prim_ScatterOp : Prim_Op<"scatter"> {
  let summary = "The base, with each element of the source put where `gather` would have read it";
  let description = [{
    With a function, the element is combined with what is there. Without one, it is unspecified
    which of several elements for one position stays.
  }];
  let arguments = (ins Prim_Tensor:$base, Prim_Tensor:$source, Variadic<Prim_Tensor>:$indices,
                       DenseI64ArrayAttr:$follows, OptionalAttr<Prim_FunctionAttr>:$function);
  let assemblyFormat = [{
    $base `[` $indices `]` `follows` $follows (`with` custom<Function>($function)^)? `from` $source
    attr-dict `:` type(operands) `->` type($result)
  }];
}

// ---- The narrower forms of slice, gather and scatter that the export targets have

def Prim_ReverseOp : Prim_UniformOp<"reverse", "$dims"> {
  let summary = "Reverses whole dimensions";
  let arguments = (ins Prim_Tensor:$input, DenseI64ArrayAttr:$dims);
}

def Prim_TakeOp : Prim_Op<"take"> {
  let summary = "result[i, j] = table[rows[i], j], where `rows` is int64 and in range";
  let arguments = (ins Prim_Tensor:$table, Prim_Tensor:$rows);
  let assemblyFormat = "$table `[` $rows `]` attr-dict `:` type(operands) `->` type($result)";
}

def Prim_PutOp : Prim_Op<"put"> {
  let summary = "A scatter to where `take` would have read";
  let arguments = (ins Prim_Tensor:$table, Prim_Tensor:$rows, Prim_Tensor:$source,
                       OptionalAttr<Prim_FunctionAttr>:$function);
  let assemblyFormat = [{
    $table `[` $rows `]` (`with` custom<Function>($function)^)? `from` $source
    attr-dict `:` type(operands) `->` type($result)
  }];
}

// ---- Detection. A box is [left, top, right, bottom].

def Prim_NmsOp : Prim_Op<"nms"> {
  let summary = "For each box, whether no earlier box that is kept overlaps it by over `threshold`";
  let description = [{ The overlap is the area of the intersection over that of the union. }];
  let arguments = (ins Prim_Tensor:$boxes, F64Attr:$threshold);
  let assemblyFormat = "$boxes `threshold` $threshold attr-dict `:` type($boxes) `->` type($result)";
}

// A region is the number of an image, which is clamped into range, and a box in pixels whose
// corner is given with its width and height. Each bin of a region is the mean of `samples` by
// `samples` bilinear samples; 0 takes about one for each pixel.
class Prim_RegionOp<string mnemonic, dag tensors> : Prim_UniformOp<mnemonic, "`samples` $samples"> {
  let arguments = !con(tensors, (ins Prim_Tensor:$rois, I64Attr:$samples));
}

def Prim_RoiAlignOp : Prim_RegionOp<"roi_align", (ins Prim_Tensor:$input)> {
  let summary = "Pools [regions, 5] of [images, channels, ...] into [regions, channels, ...]";
}

def Prim_RoiAlignGradOp : Prim_RegionOp<"roi_align_grad", (ins Prim_Tensor:$grad)> {
  let summary = "The gradient of `roi_align` for its images";
}

// ---- Control flow. Each region has an argument for each operand, and sees nothing else.

class Prim_ControlOp<string mnemonic> : Op<Prim_Dialect, mnemonic,
                                           [IsolatedFromAbove, RecursiveMemoryEffects]> {
  let arguments = (ins Variadic<Prim_Tensor>:$inputs);
  let results = (outs Variadic<Prim_Tensor>:$outputs);
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $outputs) regions";
  let hasRegionVerifier = 1;
}

def Prim_IfOp : Prim_ControlOp<"if"> {
  let summary = "What the first region yields if the first operand is true, and else the second";
  let regions = (region SizedRegion<1>:$then, SizedRegion<1>:$otherwise);
}

def Prim_WhileOp : Prim_ControlOp<"while"> {
  let summary = "Replaces its first operands by what the body yields, while the very first is true";
  let description = [{
    With the attribute `counted`, the last operand that it replaces counts the turns from 0, and
    the loop ends just when that reaches the one before it, which stays as it is.
  }];
  let regions = (region SizedRegion<1>:$body);
}

// ---- Composites

def Prim_CompositeOp : Op<Prim_Dialect, "composite", [IsolatedFromAbove, RecursiveMemoryEffects]> {
  let summary = "A well-known function, such as attention, with its definition in primitives";
  let description = [{
    `roles` names each input, and `settings` holds the function's other parameters. Whoever has
    something better for this `kind` may take it, and then drop its definition.
    `inline-composites` serves all others.
  }];
  let arguments = (ins StrAttr:$kind, Variadic<Prim_Tensor>:$inputs, StrArrayAttr:$roles,
                       DictionaryAttr:$settings);
  let results = (outs Variadic<Prim_Tensor>:$outputs);
  let regions = (region MaxSizedRegion<1>:$definition);
  let assemblyFormat = [{
    $kind `(` $inputs `)` `as` $roles `with` $settings `:` functional-type($inputs, $outputs)
    attr-dict-with-keyword $definition
  }];
  let extraClassDeclaration = [{
    /// Whether it is one of PyTorch's ops, which the user wants whole.
    bool isKept() { return getKind().contains("::"); }
    llvm::StringRef roleOf(mlir::OpOperand& use) {
      return llvm::cast<mlir::StringAttr>(getRoles()[use.getOperandNumber()]).getValue();
    }
    /// Null if it has no input in that role.
    mlir::OpOperand* inputAs(llvm::StringRef role) {
      for (mlir::OpOperand& use : getOperation()->getOpOperands())
        if (roleOf(use) == role) return &use;
      return nullptr;
    }
    Ints list(llvm::StringRef setting) {
      return getSettings().getAs<mlir::DenseI64ArrayAttr>(setting).asArrayRef().vec();
    }
    bool flag(llvm::StringRef setting) {
      return getSettings().getAs<mlir::BoolAttr>(setting).getValue();
    }
  }];
  let hasRegionVerifier = 1;
}

def Prim_YieldOp : Op<Prim_Dialect, "yield",
                      [Pure, Terminator, ParentOneOf<["IfOp", "WhileOp", "CompositeOp"]>]> {
  let arguments = (ins Variadic<Prim_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

// ---- Effects

def Prim_BindOp : Op<Prim_Dialect, "bind"> {
  let summary = "Gives a new symbol the value of an int64 of rank 0";
  let arguments = (ins Prim_Tensor:$count, Prim_SizesAttr:$symbol);
  let assemblyFormat = "$count `as` $symbol attr-dict `:` type($count)";
  let hasVerifier = 1;
}

def Prim_CheckOp : Op<Prim_Dialect, "check"> {
  let summary = "Fails the run unless `culprit`, an int64 of rank 0, is the lowest int64";
  let description = [{
    The culprit replaces `{}` in the message. `origin` tells the front end which op failed, and
    `about_index` that Python should see an IndexError.
  }];
  let arguments = (ins Prim_Tensor:$culprit, StrAttr:$message, I64Attr:$origin,
                       UnitAttr:$about_index);
  let assemblyFormat = "$culprit $message `origin` $origin attr-dict `:` type($culprit)";
  let hasVerifier = 1;
}
