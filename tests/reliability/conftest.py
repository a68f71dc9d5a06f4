from support.fault_injection import is_split, upgrade  # noqa: F401
