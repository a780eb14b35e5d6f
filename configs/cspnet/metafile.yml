Collections:
  - Name: CSPNet
    Paper:
      Title: "CSPNet: A New Backbone that can Enhance Learning Capability of CNN"
      URL: https://arxiv.org/abs/1911.11929
    README: configs/cspnet/README.md
Models:
  - Name: maskrcnn_cspdarknet53
    In Collection: CSPNet
    Config: configs/cspnet/maskrcnn_cspdarknet53.py
    Metadata:
      Training Data: COCO
    Results: []
  - Name: maskrcnn_cspresnet50
    In Collection: CSPNet
    Config: configs/cspnet/maskrcnn_cspresnet50.py
    Metadata:
      Training Data: COCO
    Results: []
  - Name: maskrcnn_cspresnext50
    In Collection: CSPNet
    Config: configs/cspnet/maskrcnn_cspresnext50.py
    Metadata:
      Training Data: COCO
    Results: []
  - Name: maskrcnn_cspdensenet121
    In Collection: CSPNet
    Config: configs/cspnet/maskrcnn_cspdensenet121.py
    Metadata:
      Training Data: COCO
    Results: []
  - Name: upernet_cspdarknet53
    In Collection: CSPNet
    Config: configs/cspnet/upernet_cspdarknet53.py
    Metadata:
      Training Data: ADE20K
    Results: []
  - Name: upernet_cspresnet50
    In Collection: CSPNet
    Config: configs/cspnet/upernet_cspresnet50.py
    Metadata:
      Training Data: ADE20K
    Results: []
  - Name: upernet_cspresnext50
    In Collection: CSPNet
    Config: configs/cspnet/upernet_cspresnext50.py
    Metadata:
      Training Data: ADE20K
    Results: []
  - Name: upernet_cspdensenet121
    In Collection: CSPNet
    Config: configs/cspnet/upernet_cspdensenet121.py
    Metadata:
      Training Data: ADE20K
    Results: []
  - Name: imagenet_cspdarknet53
    In Collection: CSPNet
    Config: configs/cspnet/imagenet_cspdarknet53.py
    Metadata:
      Training Data: ImageNet-1k
    Results: []
  - Name: imagenet_cspresnet50
    In Collection: CSPNet
    Config: configs/cspnet/imagenet_cspresnet50.py
    Metadata:
      Training Data: ImageNet-1k
    Results: []
  - Name: imagenet_cspresnext50
    In Collection: CSPNet
    Config: configs/cspnet/imagenet_cspresnext50.py
    Metadata:
      Training Data: ImageNet-1k
    Results: []
  - Name: imagenet_cspdensenet121
    In Collection: CSPNet
    Config: configs/cspnet/imagenet_cspdensenet121.py
    Metadata:
      Training Data: ImageNet-1k
    Results: []
