# The security group and the two roles that cluster.yaml names. docs/clusters.md has the command.
AWSTemplateFormatVersion: "2010-09-09"
Description: Network and storage access for a senti-ray cluster

Parameters:
  Bucket:
    Type: String
    Description: The bucket that holds reviews, runs and scores
  SshFrom:
    Type: String
    Description: Your own address, as 203.0.113.7/32
    AllowedPattern: '([0-9]{1,3}\.){3}[0-9]{1,3}/(1[6-9]|2[0-9]|3[0-2])'

Resources:
  # In the default VPC. A group that the launcher makes itself takes SSH from 0.0.0.0/0.
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The nodes of senti-ray
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      IpProtocol: "-1"
      GroupId: {Fn::GetAtt: [Nodes, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [Nodes, GroupId]}

  EveryNode:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource:
              - Fn::Sub: arn:aws:s3:::${Bucket}
              - Fn::Sub: arn:aws:s3:::${Bucket}/*
          - Effect: Allow
            Action: [ecr:GetAuthorizationToken, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
            Resource: "*"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns: [{Ref: EveryNode}]
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: senti-ray-worker, Roles: [{Ref: WorkerRole}]}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns: [{Ref: EveryNode}]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:RunInstances, ec2:DescribeInstances, ec2:DescribeInstanceTypes]
                Resource: "*"
              - Effect: Allow
                Action: [ec2:CreateTags]
                Resource: "*"
                Condition: {StringEquals: {ec2:CreateAction: RunInstances}}
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: "*"
                Condition: {StringLike: {aws:ResourceTag/ray-cluster-name: senti-ray*}}
              - Effect: Allow  # the launcher's own role for a head lacks this
                Action: [iam:PassRole]
                Resource: {Fn::GetAtt: [WorkerRole, Arn]}
              - Effect: Allow  # for an account's first spot instance
                Action: [iam:CreateServiceLinkedRole]
                Resource: "*"
                Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}
              - Effect: Allow  # to resolve cluster.yaml's ImageId
                Action: [ssm:GetParameters]
                Resource: arn:aws:ssm:*::parameter/aws/service/deeplearning/*
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: senti-ray-head, Roles: [{Ref: HeadRole}]}

Outputs:
  SecurityGroup:
    Description: For cluster.yaml
    Value: {Fn::GetAtt: [Nodes, GroupId]}
