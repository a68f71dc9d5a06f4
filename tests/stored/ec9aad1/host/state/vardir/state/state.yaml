---
Exec[migrate]:
  :checked: 2026-12-30 02:55:56.124517051 +00:00
Exec[reload]:
  :checked: 2026-12-30 02:55:56.109250369 +00:00
  :synced: 2026-12-30 02:55:56.109250369 +00:00
File[/var/local/files/app.conf]:
  :checked: 2026-12-30 02:55:56.101362969 +00:00
  :synced: 2026-12-30 02:55:56.101362969 +00:00
File[/var/local/files/audited]:
  :checked: 2026-12-30 02:55:56.121903771 +00:00
  :mode: "0644"
File[/var/local/files/secret]:
  :checked: 2026-12-30 02:55:56.124414258 +00:00
  :synced: 2026-12-30 02:55:55.607794055 +00:00
Filebucket[puppet]:
  :checked: 2026-12-30 02:55:56.129263484 +00:00
Notify[migrated]:
  :checked: 2026-12-30 02:55:55.885375029 +00:00
Schedule[daily]:
  :checked: 2026-12-30 02:55:56.129241842 +00:00
Schedule[hourly]:
  :checked: 2026-12-30 02:55:56.129233810 +00:00
Schedule[monthly]:
  :checked: 2026-12-30 02:55:56.129253599 +00:00
Schedule[never]:
  :checked: 2026-12-30 02:55:56.129258446 +00:00
Schedule[puppet]:
  :checked: 2026-12-30 02:55:56.129125047 +00:00
Schedule[weekly]:
  :checked: 2026-12-30 02:55:56.129247650 +00:00
