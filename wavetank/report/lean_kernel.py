"""The process of the report's kernel: ipykernel, started with as little work as it allows."""

import gc

from wavetank.search import lean

if __name__ == "__main__":
    gc.disable()  # imports leave little garbage, and each collection walks all of their objects
    lean.skip_unused_parts()
    lean.skip_debugger()

    from ipykernel.kernelapp import launch_new_instance

    import wavetank.plots  # noqa: F401  # every notebook begins with it

    gc.freeze()
    gc.enable()
    launch_new_instance()
