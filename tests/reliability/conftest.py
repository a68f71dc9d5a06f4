from support.upgrade import upgrade  # noqa: F401
