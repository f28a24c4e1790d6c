"""The processor that kernels are compiled for."""

from typing import Any

from llvmlite import binding

TRIPLE, CPU = binding.get_process_triple(), binding.get_host_cpu_name()
FEATURES = binding.get_host_cpu_features().flatten()
LANES = 8 if "+avx512f" in FEATURES else 4  # float64 values in a vector register


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(TRIPLE).create_target_machine(CPU, FEATURES, opt=3, jit=True)
