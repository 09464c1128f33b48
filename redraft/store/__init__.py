"""The database, which holds the whole truth about every job.

Transactions take their locks in one order: batch, job, then the database's own row.
"""
