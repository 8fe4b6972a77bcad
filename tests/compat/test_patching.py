from concurrent.futures import ThreadPoolExecutor

from lazuli._compat.patching import intercepted


class Base:
    def answer(self):
        return 1


class Owner(Base):
    pass


def adding(amount):
    return intercepted(Owner, "answer", lambda original, self: original(self) + amount)


def test_another_thread_is_not_intercepted():
    with adding(10), ThreadPoolExecutor(1) as other:
        assert (Owner().answer(), other.submit(Owner().answer).result()) == (11, 1)
    assert "answer" not in vars(Owner)


def test_threads_may_leave_in_any_order():
    first, second = adding(10), adding(20)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert (Owner().answer(), other.submit(Owner().answer).result()) == (1, 21)
        other.submit(second.__exit__, None, None, None).result()
    assert "answer" not in vars(Owner)
