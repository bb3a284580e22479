import os
from types import SimpleNamespace

T = SimpleNamespace(
    temp=0.25,
    loss_temp=0.5,
    head=0.1,
    c=0.75,
    bold=0.9,
    even=0.02,
    local_eval=0.2,
    local_opt=0.5,
    grow=0.3,
    floor=0.02,
    step=0.5,
    early=0.5,
    first_min=0.2,
    first_max=0.9,
    hedge=0.0,
    route="auto",
    dev=0.5,
    ready=1.5,
    refreeze=0.3,
    cand=0.2,
    first=8,
    pad=1.0,
    burn=1.0,
    clip=1.0,
    second=1.0,
)
for item in os.environ.get("TUNE", "").split():
    k, v = item.split("=")
    setattr(T, k, v if k == "route" else float(v))
