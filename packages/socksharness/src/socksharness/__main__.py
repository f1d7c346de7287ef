from socksharness._cli import main

raise SystemExit(main())
