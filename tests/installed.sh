#!/usr/bin/env bash
# Installs a wheel with no extras and the newest NumPy, and does the three jobs beside a user's own geometry.py.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
git clone --quiet "$root" source
"${PYTHON:-python3}" -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
env/bin/pip install --quiet --no-compile --constraint source/constraints.txt wheels/fisherlab-*.whl
PATH="$PWD/env/bin:$PATH"

echo 'raise SystemExit("the wrong geometry was imported")' > geometry.py
cat > net.py <<'PY'
import torch
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))
PY
python -c "
import numpy as np
angle, noise = np.random.default_rng(0).uniform(0, 6.28, (2, 300))
np.savetxt('x.csv', np.c_[np.cos(angle), np.sin(angle), noise], delimiter=',')"

fisherlab verify source/examples/claims/first.toml --out claims.html
fisherlab generate --family kumaraswamy --out metric.py
fisherlab attack --model net.py:net --data x.csv --out results
fisherlab importance x.csv
python -c "
import importlib.resources, torch, metric
assert metric.metric_matrix(torch.ones(2) * 1.5).det() > 0
assert importlib.resources.files('fisherlab.numeric').joinpath('py.typed').is_file()"
for missing in "fisherlab demo" "fisherlab analyze --model hf:any --data x.csv --out none" \
    "python -c 'from fisherlab.numeric import to_geomstats'"; do
    (eval "$missing" 2>&1 || true) | grep "pip install"
done
