from dbfixtures._cli import main

raise SystemExit(main())
