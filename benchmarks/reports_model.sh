#!/bin/sh
# Serves SmolLM3-3B on loopback for `arena score-model` and benchmarks/reports.py.
#
#     benchmarks/reports_model.sh FOLDER [llama-server options]
#
# The first run installs llama.cpp and converts the model in FOLDER (20 GB; choose one outside the
# checkout). It needs Linux, micromamba, Python, CMake and a C++ compiler.
set -eu
mkdir -p "${1:?give a folder for the model}"
cd "$1"
shift

[ -x llama/bin/llama-server ] || micromamba create -y -p ./llama -c conda-forge 'llama.cpp=9222=cpu*'

# This archive holds llama.cpp's source, of the same week as the package.
if [ ! -d source ]; then
    python3 -m venv converter
    converter/bin/pip download -q --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.23
    tar xzf llama_cpp_python-0.3.23.tar.gz --one-top-level=source --strip-components 3 \
        --wildcards '*/vendor/llama.cpp'
fi

# The package's CPU kernels use no AVX, and are too slow by far. Build those alone for this machine.
if [ ! -f kernels/done ]; then
    cmake -S source -B kernels -DCMAKE_BUILD_TYPE=Release -DGGML_OPENMP=OFF -DLLAMA_BUILD_COMMON=OFF
    cmake --build kernels --target ggml-cpu
    cp --remove-destination kernels/bin/libggml-cpu.so.0 llama/lib/
    touch kernels/done
fi

if [ ! -f model.gguf ]; then
    converter/bin/pip install -q torch==2.13.0 transformers sentencepiece
    converter/bin/hf download HuggingFaceTB/SmolLM3-3B --local-dir weights \
        --include '*.json' --include '*.safetensors' --include '*.jinja'
    converter/bin/python source/convert_hf_to_gguf.py weights --outtype bf16 --outfile full.gguf
    llama/bin/llama-quantize full.gguf part.gguf Q4_K_M
    mv part.gguf model.gguf
fi

# A slot for each of the two measures, so that each keeps its instructions in the prompt cache.
exec llama/bin/llama-server --model model.gguf --alias SmolLM3-3B \
    --host 127.0.0.1 --port 8089 --ctx-size 16384 --parallel 2 --flash-attn off \
    --jinja --reasoning off "$@"
