"""Print the scan's ARM assembly: its IR is built for this machine, and then handed to LLVM's ARM back end."""

import llvmlite.binding as llvm
import numpy as np

from flymem.codes import block_scan
from flymem.kernels import lookup

TRIPLE = "aarch64-unknown-linux-gnu"
NEON, LANES = lookup.shuffle_instruction(TRIPLE, "")
STAND_IN = "flymem_neon_shuffle"

# This machine's back end would reject the NEON instruction, so an external function takes its place.
llvm.add_symbol(STAND_IN, 1)
lookup.shuffle_instruction = lambda *_: (STAND_IN, LANES)
bytes_1d, bytes_2d, shorts = np.zeros(8, np.uint8), np.zeros((0, 32), np.uint8), np.zeros((0, 1), np.uint16)
block_scan.block_maxima(np.zeros((0, 2), np.int64), (0, 1, 0), bytes_1d, bytes_2d, shorts, shorts, 0, 0)

(source,) = block_scan.block_maxima.inspect_llvm().values()
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(TRIPLE).create_target_machine(features="+neon")
module = llvm.parse_assembly(source.replace(STAND_IN, NEON))
module.triple, module.data_layout = TRIPLE, str(machine.target_data)
for function in module.functions:  # numba's own runtime was already tuned to this machine.
    if not function.is_declaration and not function.name.startswith("_ZN6flymem"):
        function.linkage = "available_externally"
print(machine.emit_assembly(module))
