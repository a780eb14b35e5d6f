# Results are the authors', as later papers quote them. They have not been retrained with this package.
Collections:
- Name: NLSN
  Paper:
    Title: Image Super-Resolution with Non-Local Sparse Attention
  README: configs/nlsn/README.md
Models:
- Name: nlsn_x2
  In Collection: NLSN
  Config: configs/nlsn/nlsn_x2.py
  Metadata:
    Parameters: 41796163
    Training Data: DIV2K
  Results:
  - Task: Image Super-Resolution
    Dataset: Set5
    Metrics:
      PSNR: 38.34
  - Task: Image Super-Resolution
    Dataset: Set14
    Metrics:
      PSNR: 34.08
  - Task: Image Super-Resolution
    Dataset: B100
    Metrics:
      PSNR: 32.43
  - Task: Image Super-Resolution
    Dataset: Urban100
    Metrics:
      PSNR: 33.42
  - Task: Image Super-Resolution
    Dataset: Manga109
    Metrics:
      PSNR: 39.59
- Name: nlsn_x3
  In Collection: NLSN
  Config: configs/nlsn/nlsn_x3.py
  Metadata:
    Parameters: 44746563
    Training Data: DIV2K
  Results:
  - Task: Image Super-Resolution
    Dataset: Set5
    Metrics:
      PSNR: 34.85
  - Task: Image Super-Resolution
    Dataset: Set14
    Metrics:
      PSNR: 30.7
  - Task: Image Super-Resolution
    Dataset: B100
    Metrics:
      PSNR: 29.34
  - Task: Image Super-Resolution
    Dataset: Urban100
    Metrics:
      PSNR: 29.25
  - Task: Image Super-Resolution
    Dataset: Manga109
    Metrics:
      PSNR: 34.57
- Name: nlsn_x4
  In Collection: NLSN
  Config: configs/nlsn/nlsn_x4.py
  Metadata:
    Parameters: 44156483
    Training Data: DIV2K
  Results:
  - Task: Image Super-Resolution
    Dataset: Set5
    Metrics:
      PSNR: 32.59
  - Task: Image Super-Resolution
    Dataset: Set14
    Metrics:
      PSNR: 28.87
  - Task: Image Super-Resolution
    Dataset: B100
    Metrics:
      PSNR: 27.78
  - Task: Image Super-Resolution
    Dataset: Urban100
    Metrics:
      PSNR: 26.96
  - Task: Image Super-Resolution
    Dataset: Manga109
    Metrics:
      PSNR: 31.27
- Name: nlsn_small_x2
  In Collection: NLSN
  Config: configs/nlsn/nlsn_small_x2.py
  Metadata:
    Parameters: 202707
    Training Data: any pictures
- Name: nlsn_denoise
  In Collection: NLSN
  Config: configs/nlsn/nlsn_denoise.py
  Metadata:
    Parameters: 165715
    Training Data: any pictures
