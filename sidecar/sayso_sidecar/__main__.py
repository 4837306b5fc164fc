from sayso_sidecar.cli import main

main()
