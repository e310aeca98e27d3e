#!/usr/bin/env bash
# Makes a virtual environment with OpenVINO GenAI and its converters. It takes 6 GB, since the
# converters need torch, and PyPI's comes with CUDA. Usage: install_openvino.sh FOLDER
set -euo pipefail
folder=$1
requirements=$(dirname "$0")/../tools/requirements-openvino.txt

cmp -s "$requirements" "$folder/installed.txt" && exit
python3 -m venv "$folder"
"$folder/bin/pip" install --quiet --no-compile --requirement "$requirements"
# Without this package, OpenVINO and NNCF send nothing.
"$folder/bin/pip" uninstall --quiet --yes openvino-telemetry
cp "$requirements" "$folder/installed.txt"
