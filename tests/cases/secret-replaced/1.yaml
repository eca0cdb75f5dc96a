apiVersion: v1
kind: Namespace
metadata: {name: case-secret-replaced}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: case-secret-replaced}
data: {password: 'Q0FOQVJZLWZpcnN0

    LTFiNg==

    '}
stringData: {empty: ''}
