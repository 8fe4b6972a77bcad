import pytest
import torch
import torch.nn.functional as F
import torchvision
from training import assert_as_good_as_eager, train

BOTH = pytest.mark.parametrize("resnet", [torchvision.models.resnet18, torchvision.models.resnet50])


@BOTH
def test_outputs_gradients_and_statistics(resnet):
    images, labels = torch.randn(4, 3, 96, 96), torch.randint(10, (4,))

    def run(model, move):
        logits = model.train()(move(images))
        F.cross_entropy(logits, move(labels)).backward()
        found = {
            "logits": [logits.cpu()],
            "gradients": [weight.grad for weight in model.parameters()],
        }
        found["statistics"] = [buffer for buffer in model.buffers() if buffer.is_floating_point()]
        with torch.no_grad():
            return found | {
                "inferred": [model.eval()(move(images)).cpu(), model(move(images)).cpu()]
            }

    assert_as_good_as_eager(resnet(num_classes=10), run)


@BOTH
def test_training_with_momentum(resnet):
    images, labels = torch.randn(8, 3, 64, 64), torch.randint(10, (8,))

    def run(model, move):
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=1e-4)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5)

        def step(_):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(move(images)), move(labels))
            loss.backward()
            optimizer.step()
            schedule.step()
            return loss

        losses = train(step, 7)
        assert losses[-1] < losses[0]
        return {"losses": [losses], "weights": model.parameters(), "buffers": model.buffers()}

    assert_as_good_as_eager(resnet(num_classes=10, zero_init_residual=True), run)
