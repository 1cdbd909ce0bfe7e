"""The optional dependencies, and how to get them."""

from pathlib import Path

from PhaseFlowCore.errors import InputError

EXTRA_OF_MODULE = {
    "av": "mp4",
    "lightning_fabric": "train",
    "matplotlib": "train",
    "tensorboard": "train",
    "torch_fidelity": "perceptual",
    "torchmetrics": "train",
    "torchvision": "perceptual",
}


def missing_extra(module: str) -> InputError:
    """The command names a path: the project is not on PyPI, where its name could fetch a stranger's package."""
    extra, project = EXTRA_OF_MODULE[module], Path(__file__).resolve().parents[1]
    if (project / "pyproject.toml").is_file():
        command = f'run: pip install -e "{project}[{extra}]"'
    else:
        command = f'in a clone of PhaseFlow, run: pip install ".[{extra}]"'
    return InputError(f"This needs the package {module}, which comes with the [{extra}] extra; {command}")
