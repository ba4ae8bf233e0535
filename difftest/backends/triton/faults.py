"""What the interpreter raises where it cannot go on, or where the kernel is at fault."""


class CannotInterpret(NotImplementedError):
    """It makes a check `unsupported`, or leaves its gradients untested."""


class KernelFailed(RuntimeError):
    """A GPU would have reported an error here."""


class BadAccess(AssertionError):
    """A load or store outside the kernel's arguments, or a race. A GPU may well let it pass, and be wrong later."""
