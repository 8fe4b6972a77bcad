include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/DialectBase.td"

def Torch_Dialect : Dialect {
  let name = "torch";
  let cppNamespace = "::lazuli::torch_ir";
  let summary = "ATen ops on immutable tensors";
  let description = [{
    Only the types are declared here. Ops are known by name and share one parser and printer, so
    any op parses; the op table says which of them have a meaning.
  }];
  let extraClassDeclaration = [{
    mlir::Type parseType(mlir::DialectAsmParser& parser) const override;
    void printType(mlir::Type type, mlir::DialectAsmPrinter& printer) const override;
    std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override;
    llvm::unique_function<void(mlir::Operation*, mlir::OpAsmPrinter&)> getOperationPrinter(
        mlir::Operation* op) const override;
  }];
}

class Torch_Type<string name, string spelling> : TypeDef<Torch_Dialect, name> {
  let mnemonic = spelling;
}

def Torch_ValueTensor : Torch_Type<"ValueTensor", "vtensor"> {
  let parameters = (ins ArrayRefParameter<"int64_t">:$extents, "mlir::Type":$element);
  let hasCustomAssemblyFormat = 1;
}

// Only an argument that the function overwrites has this type.
def Torch_MutableTensor : Torch_Type<"MutableTensor", "tensor"> {
  let parameters = (ins "mlir::Type":$contents);
  let hasCustomAssemblyFormat = 1;
}

def Torch_List : Torch_Type<"List", "list"> {
  let summary = "A list. Its element type is kept as text, since the elements have their own";
  let parameters = (ins StringRefParameter<>:$element);
  let hasCustomAssemblyFormat = 1;
}

def Torch_Int : Torch_Type<"Int", "int">;
def Torch_Float : Torch_Type<"Real", "float">;
def Torch_Number : Torch_Type<"Number", "number">;
def Torch_Bool : Torch_Type<"Bool", "bool">;
def Torch_String : Torch_Type<"String", "str">;
def Torch_Device : Torch_Type<"Device", "Device">;
def Torch_None : Torch_Type<"Nothing", "none">;
