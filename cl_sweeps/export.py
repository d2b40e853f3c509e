"""python -m cl_sweeps.export RUN model.onnx"""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from cl_sweeps.errors import SettingError, command, python_command
from cl_sweeps.manual import command_parser
from cl_sweeps.sweep.launch import process

PACKAGES = ("onnx", "onnxscript", "onnxruntime")


def parser() -> argparse.ArgumentParser:
    description = "Write a finished run's model as an ONNX file, and check it with onnxruntime."
    parser = command_parser("export", description, "models.md", "tutorials/photographs.md")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or a store with one finished run")
    parser.add_argument("file", metavar="FILE", help="such as model.onnx")
    parser.add_argument("--config-dir", metavar="FOLDER", help="where your own code is, if the run used any")
    return parser


@command
def main(argv: list[str]) -> int:
    arguments = parser().parse_args(argv)
    path = Path(arguments.file).expanduser()
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise SettingError(f"FILE={path} is not valid: give a file whose name ends in .onnx, after the run's folder.")
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise SettingError(
            f"Exporting needs the onnx extra. Install it with: {python_command()} -m pip install {' '.join(missing)}"
        )
    from cl_sweeps.predict.model import load
    from cl_sweeps.predict.onnx_file import write

    model = load(arguments.run, config_dir=arguments.config_dir, precision="fp32")
    written = write(model, path)
    files = " and ".join(f"{file} ({file.stat().st_size / 1e6:,.1f} MB)" for file in written.files)
    print(f"Wrote {files}, for {len(model.classes)} classes. It takes uint8 images of shape {written.shape}.")
    print(f"In onnxruntime its probabilities are within {written.error:.1e} of torch's, on synthetic images.")
    return 0


if __name__ == "__main__":
    process.exit_quickly(main(sys.argv[1:]))
