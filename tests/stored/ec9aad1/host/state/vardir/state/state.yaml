---
Exec[migrate]:
  :checked: 2026-12-30 03:13:02.931188704 +00:00
Exec[reload]:
  :checked: 2026-12-30 03:13:02.912292947 +00:00
  :synced: 2026-12-30 03:13:02.912292947 +00:00
File[/var/local/files/app.conf]:
  :checked: 2026-12-30 03:13:02.882631304 +00:00
  :synced: 2026-12-30 03:13:02.882631304 +00:00
File[/var/local/files/audited]:
  :checked: 2026-12-30 03:13:02.928652039 +00:00
  :mode: "0644"
File[/var/local/files/secret]:
  :checked: 2026-12-30 03:13:02.931090448 +00:00
  :synced: 2026-12-30 03:12:59.849805356 +00:00
Filebucket[puppet]:
  :checked: 2026-12-30 03:13:02.944258808 +00:00
Notify[migrated]:
  :checked: 2026-12-30 03:13:01.508803655 +00:00
Schedule[daily]:
  :checked: 2026-12-30 03:13:02.944234532 +00:00
Schedule[hourly]:
  :checked: 2026-12-30 03:13:02.944226710 +00:00
Schedule[monthly]:
  :checked: 2026-12-30 03:13:02.944247331 +00:00
Schedule[never]:
  :checked: 2026-12-30 03:13:02.944253040 +00:00
Schedule[puppet]:
  :checked: 2026-12-30 03:13:02.943995285 +00:00
Schedule[weekly]:
  :checked: 2026-12-30 03:13:02.944240982 +00:00
