repo:
  namespace: cistern
  api: v2.0
