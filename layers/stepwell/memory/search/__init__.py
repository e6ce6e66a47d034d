"""The search index for facts and knowledge, which finds passages by keywords and by vectors.

The index is divided into namespaces, such as one user's facts or one knowledge base. The tables
call a namespace a `shelf`, so the code that queries them does too.
"""
