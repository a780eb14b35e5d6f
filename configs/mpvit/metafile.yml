# Results are the authors', from the paper. They have not been retrained with this package.
Collections:
- Name: MPViT
  Paper:
    Title: 'MPViT: Multi-Path Vision Transformer for Dense Prediction'
    URL: https://arxiv.org/abs/2112.11010
  README: configs/mpvit/README.md
Models:
- Name: maskrcnn_mpvit_t
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_t.py
  Metadata:
    Parameters: 25712224
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 42.2
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 39.0
- Name: maskrcnn_mpvit_xs
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_xs.py
  Metadata:
    Parameters: 30434704
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 44.2
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 40.4
- Name: maskrcnn_mpvit_s
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_s.py
  Metadata:
    Parameters: 42744184
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 46.4
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 42.4
- Name: maskrcnn_mpvit_b
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_b.py
  Metadata:
    Parameters: 94667552
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 48.2
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 43.5
- Name: maskrcnn_mpvit_t_3x
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_t_3x.py
  Metadata:
    Parameters: 25712224
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 44.8
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 41.0
- Name: maskrcnn_mpvit_xs_3x
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_xs_3x.py
  Metadata:
    Parameters: 30434704
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 46.6
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 42.3
- Name: maskrcnn_mpvit_s_3x
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_s_3x.py
  Metadata:
    Parameters: 42744184
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 48.4
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 43.9
- Name: maskrcnn_mpvit_b_3x
  In Collection: MPViT
  Config: configs/mpvit/maskrcnn_mpvit_b_3x.py
  Metadata:
    Parameters: 94667552
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 49.5
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics:
      mask AP: 44.5
- Name: retinanet_mpvit_t
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_t.py
  Metadata:
    Parameters: 15104612
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 41.8
- Name: retinanet_mpvit_xs
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_xs.py
  Metadata:
    Parameters: 19911060
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 43.8
- Name: retinanet_mpvit_s
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_s.py
  Metadata:
    Parameters: 32294268
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 45.7
- Name: retinanet_mpvit_b
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_b.py
  Metadata:
    Parameters: 84635428
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 47.0
- Name: retinanet_mpvit_t_3x
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_t_3x.py
  Metadata:
    Parameters: 15104612
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 44.4
- Name: retinanet_mpvit_xs_3x
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_xs_3x.py
  Metadata:
    Parameters: 19911060
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 46.1
- Name: retinanet_mpvit_s_3x
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_s_3x.py
  Metadata:
    Parameters: 32294268
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 47.6
- Name: retinanet_mpvit_b_3x
  In Collection: MPViT
  Config: configs/mpvit/retinanet_mpvit_b_3x.py
  Metadata:
    Parameters: 84635428
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 48.3
- Name: cascade_maskrcnn_mpvit_s_3x
  In Collection: MPViT
  Config: configs/mpvit/cascade_maskrcnn_mpvit_s_3x.py
  Metadata:
    Parameters: 75672454
    Training Data: COCO
- Name: cascade_maskrcnn_mpvit_b_3x
  In Collection: MPViT
  Config: configs/mpvit/cascade_maskrcnn_mpvit_b_3x.py
  Metadata:
    Parameters: 127595822
    Training Data: COCO
- Name: deformable_detr_mpvit_s
  In Collection: MPViT
  Config: configs/mpvit/deformable_detr_mpvit_s.py
  Metadata:
    Parameters: 34444510
    Training Data: COCO
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics:
      box AP: 49.0
- Name: upernet_mpvit_s
  In Collection: MPViT
  Config: configs/mpvit/upernet_mpvit_s.py
  Metadata:
    Parameters: 51588020
    Training Data: ADE20K
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K
    Metrics:
      mIoU: 48.3
- Name: upernet_mpvit_b
  In Collection: MPViT
  Config: configs/mpvit/upernet_mpvit_b.py
  Metadata:
    Parameters: 105295196
    Training Data: ADE20K
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K
    Metrics:
      mIoU: 50.3
- Name: imagenet_mpvit_t
  In Collection: MPViT
  Config: configs/mpvit/imagenet_mpvit_t.py
  Metadata:
    Parameters: 5843736
    Training Data: ImageNet-1k
  Results:
  - Task: Image Classification
    Dataset: ImageNet-1k
    Metrics:
      Top 1 Accuracy: 78.2
- Name: imagenet_mpvit_xs
  In Collection: MPViT
  Config: configs/mpvit/imagenet_mpvit_xs.py
  Metadata:
    Parameters: 10573448
    Training Data: ImageNet-1k
  Results:
  - Task: Image Classification
    Dataset: ImageNet-1k
    Metrics:
      Top 1 Accuracy: 80.9
- Name: imagenet_mpvit_s
  In Collection: MPViT
  Config: configs/mpvit/imagenet_mpvit_s.py
  Metadata:
    Parameters: 22892400
    Training Data: ImageNet-1k
  Results:
  - Task: Image Classification
    Dataset: ImageNet-1k
    Metrics:
      Top 1 Accuracy: 83.0
- Name: imagenet_mpvit_b
  In Collection: MPViT
  Config: configs/mpvit/imagenet_mpvit_b.py
  Metadata:
    Parameters: 74845976
    Training Data: ImageNet-1k
  Results:
  - Task: Image Classification
    Dataset: ImageNet-1k
    Metrics:
      Top 1 Accuracy: 84.3
