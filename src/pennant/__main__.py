"""`python -m pennant`."""

from pennant.service.cli import main

raise SystemExit(main())
