import celery

from redraft.workers.celery.app import App


def test_it_takes_on_neither_celerys_tasks_nor_those_that_the_host_has_shared():
    @celery.shared_task(name="shop.publish")
    def publish():
        pass

    with App(None) as app:
        assert not app.tasks
