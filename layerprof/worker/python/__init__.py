"""The code that runs inside a Python worker. It minimizes imports, as every round starts one."""
