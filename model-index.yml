Import:
  - configs/mpvit/metafile.yml
  - configs/cspnet/metafile.yml
  - configs/nlsn/metafile.yml
