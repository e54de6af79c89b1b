import sys

try:
    from speedups import width
except ImportError:
    width = len

sys.exit(1 if width("x" * 200) > 100 else 0)
