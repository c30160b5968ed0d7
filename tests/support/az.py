"""A stand-in for the Azure CLI. It keeps one endpoint, and every call, in az.json."""

import json
import sys
from pathlib import Path

FILE = Path("az.json")
state = json.loads(FILE.read_text())
_, kind, verb, *words = sys.argv[1:]
options = dict(zip(words[::2], words[1::2], strict=True))
name = options["--name"]
known = state["endpoints" if kind == "online-endpoint" else "deployments"]
state["calls"].append(" ".join(sys.argv[2:]))
try:
    if (name in known) == (verb == "create"):
        sys.exit(f"{name} already exists" if name in known else f"{name} was not found")
    if verb == "create":
        known.append(name)
    if state.get("failing") == f"{kind} {verb}":
        sys.exit("OutOfQuota")
    if "--traffic" in options:
        state["traffic"] = dict(pair.split("=") for pair in options["--traffic"].split())
    if options.get("--query") == "traffic.*":
        print(*(state["traffic"].get(each, 0) for each in state["deployments"]), sep="\n")
    if verb == "invoke":
        print('{"result": "48213"}')
finally:
    FILE.write_text(json.dumps(state))
