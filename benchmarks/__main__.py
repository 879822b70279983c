import importlib
import os
import platform
import sys

SECTIONS = ("network", "pretrained", "attacks", "compiled", "geodesics", "derivation", "curvature")


def main():
    for section in sys.argv[1:] or SECTIONS:
        if section not in SECTIONS:
            sys.exit(f"There is no section '{section}'; choose from {', '.join(SECTIONS)}.")
        print(f"\n## {section} ({platform.machine()}, {os.cpu_count()} cores)\n", flush=True)
        importlib.import_module(f"benchmarks.{section}").main()


if __name__ == "__main__":
    main()
