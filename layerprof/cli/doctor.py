def doctor() -> None:
    """Report what this machine can measure, and how to get more."""
    from layerprof.api.doctor import diagnose_machine

    print(diagnose_machine())
