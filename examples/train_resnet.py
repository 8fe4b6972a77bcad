"""Trains ResNet-18 on a folder with one subfolder of pictures for each class."""

import argparse

import lazuli
import torch
import torch.nn.functional as F
import torchvision
from torchvision.transforms import v2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="without one, it learns random pictures by heart")
parser.add_argument("--size", type=int, default=64)
parser.add_argument("--epochs", type=int, default=5)
options = parser.parse_args()

torch.manual_seed(0)
shape = options.size, options.size
prepare = v2.Compose([v2.Resize(shape), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
if options.folder:
    pictures = torchvision.datasets.ImageFolder(options.folder, prepare)
else:
    pictures = torchvision.datasets.FakeData(64, (3, *shape), transform=prepare)
classes = len(pictures.classes) if options.folder else pictures.num_classes
loader = torch.utils.data.DataLoader(pictures, min(16, len(pictures)), shuffle=True, drop_last=True)

model = torchvision.models.resnet18(num_classes=classes).to("lazy")
optimizer = torch.optim.SGD(model.parameters(), 0.005, momentum=0.9)
for epoch in range(options.epochs):
    total = 0.0
    for images, labels in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images.to("lazy")), labels.to("lazy"))
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")
print(lazuli.report())
