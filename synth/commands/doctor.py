"""`synth doctor`: what this machine has, and whether each GPU path gives what the CPU gives."""

import os
import platform
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from importlib import import_module
from importlib.metadata import version

from synth import progress
from synth.engine import registry
from synth.engine.checks import CHECKS, GPU_PATHS, Finding, attempted
from synth.engine.measure import Measure
from synth.errors import some
from synth.parallel import usable_cores
from synth.report.schema import Report, Table

LIBRARIES = {
    **{name: name for name in ("torch", "torchvision", "transformers", "diffusers", "onnxruntime", "numba")},
    **{name: name for name in ("numpy", "pyarrow", "duckdb", "soundfile", "soxr", "av")},
    "OpenCV": "cv2",
    "Pillow": "PIL",
}
"""Those with compiled parts, which can be installed and still not load, and those that run networks."""


class Doctor(Measure):
    """Show this machine's devices, libraries and voices, and check each GPU path against the CPU."""

    name = "doctor"
    saves_report = False

    def measure(self, device: str) -> Report:
        import torch

        if self.device == "auto" and device == "cpu" and torch.mps.device_count():
            device = "mps"
        findings = [*_devices(), *_libraries()]
        checks = registry.registered(CHECKS)
        with progress.bar("checks", len(checks)) as advance:
            for name in checks:
                findings += _findings_of(name, device)
                advance(1)
        sections = sorted(dict.fromkeys(f.section for f in findings), key=GPU_PATHS.__eq__)
        tables = [
            Table(
                title=section,
                headings=["what", "found"],
                rows=[
                    [f.name, f"{'FAILED: ' * (not f.ok)}{f.detail}"] for f in findings if f.section == section
                ],
            )
            for section in sections
        ]
        failed = [finding.name for finding in findings if not finding.ok]
        verdict = f"Failed: {some(failed)}. --debug shows where." if failed else "Nothing failed."
        scope = "No GPU path was checked." if device == "cpu" else f"GPU paths were checked on {device}."
        return Report(
            title=f"Synth {version('synth-studio')}, Python {platform.python_version()}, {platform.system()}",
            data={"ok": not failed, "device": device, "findings": [*map(asdict, findings)]},
            tables=tables,
            notes=[f"{scope} {verdict}"],
            ok=not failed,
        )


def _findings_of(name: str, device: str) -> list[Finding]:
    """A library that does not load must not hide the other findings."""
    findings: list[Finding] = []

    def check() -> str:
        findings.extend(registry.load(name, CHECKS)(device))
        return ""

    whole = attempted("Libraries", f"checks of {name}", check)
    return findings if whole.ok else [*findings, whole]


def _devices() -> Iterator[Finding]:
    import torch

    from synth.models.precision import fast_dtype

    def found(device: str, detail: str) -> Finding:
        return Finding("Devices", device, f"{detail}; networks in {fast_dtype(device)}".replace("torch.", ""))

    yield found("cpu", f"cores: {usable_cores()}; {torch.backends.cpu.get_cpu_capability()}")
    for number in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(number)
        yield found(
            f"cuda:{number}", f"{card.name}, {card.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"
        )
    if torch.mps.device_count():
        yield found("mps", "Apple's GPU, which is used only with --device mps")
    elif not torch.cuda.device_count():
        yield Finding("Devices", "cuda", f"none: {_why_no_gpu(torch.version.cuda)}")


def _why_no_gpu(cuda: str | None) -> str:
    if cuda is None:
        return "this build of torch has no CUDA"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is '{visible}'"
    return f"torch found no GPU with a driver for CUDA {cuda}"


def _libraries() -> Iterator[Finding]:
    for name, module in LIBRARIES.items():
        yield attempted("Libraries", name, partial(_version, module))


def _version(module: str) -> str:
    return str(import_module(module).__version__)
