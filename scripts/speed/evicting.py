"""Make a worker read spilled rows from the disk itself, as it must when they exceed the host's memory."""

import os
from contextlib import suppress

import guagua_py as gg


class Evict(gg.Interceptor):
    iteration = None

    def before_iteration(self, state, context):
        if context.iteration != self.iteration:
            self.iteration = context.iteration
            for descriptor in map(int, os.listdir("/proc/self/fd")):
                with suppress(OSError):
                    path = os.readlink(f"/proc/self/fd/{descriptor}")
                    if path.startswith(context.settings.memory.spill_dir):
                        os.fdatasync(descriptor)
                        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
