from skill_check._cli import main

raise SystemExit(main())
