from support.fault_injection import upgrade  # noqa: F401
