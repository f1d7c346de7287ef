from devstack._cli import main

raise SystemExit(main())
