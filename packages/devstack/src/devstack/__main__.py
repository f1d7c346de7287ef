from devstack._cli.main import main

raise SystemExit(main())
