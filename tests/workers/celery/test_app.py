import celery

from redraft.workers.celery.app import App


def test_it_takes_on_neither_celerys_tasks_nor_those_that_the_host_shares(monkeypatch):
    def publish():
        pass

    monkeypatch.setattr(celery._state, "_on_app_finalizers", {*celery._state._on_app_finalizers})
    celery.shared_task(name="shop.before")(publish)
    with App(None) as app:
        celery.shared_task(name="shop.after")(publish)
        assert not app.tasks
